"""One run at a time in a folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fastrl._util.files import make_folder


@contextmanager
def locked(out: Path) -> Iterator[None]:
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
