"""One run at a time in a folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fastrl._core.checks import as_bool
from fastrl._util.files import make_folder
from fastrl.agents._checkpoint import Saved
from fastrl.agents._folder import check_unused


def claim(stack: ExitStack, out: Path | None, resume: bool) -> Saved | None:
    """Keep other runs out of `out` until `stack` closes. Returns the checkpoint to resume from, if any."""
    resume = as_bool("resume", resume)
    if out is None:
        if resume:
            raise ValueError("resume needs out to be the folder of a run, got None.")
        return None
    stack.enter_context(_locked(out))
    if resume:
        return Saved(out)
    check_unused(out)
    return None


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """The lock is on the folder itself, and goes with its process. Folders made in vain are removed again."""
    made = make_folder("out", out)
    descriptor = os.open(out, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            made = []
            raise FileExistsError(f"out must not be in use, but a run is going on in {str(out)!r}.") from None
        except OSError:  # some network file systems cannot lock a folder
            pass
        yield
    finally:
        with suppress(OSError):
            for folder in made:
                folder.rmdir()
        os.close(descriptor)
