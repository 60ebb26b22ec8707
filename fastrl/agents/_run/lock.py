"""One run at a time in a folder."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fastrl._util.files import make_folder

_LOCK = ".lock"
_holders: dict[tuple[int, Path], object] = {}  # a POSIX lock does not keep out its own process


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Holds a POSIX lock on a file, which crosses NFS, is not inherited by a fork and goes with its process.

    The file is removed afterwards, and so are folders that were made in vain.
    """
    made = make_folder("out", out)
    in_use = FileExistsError(f"out must not be in use, but a run is going on in {str(out)!r}.")
    path = out.resolve() / _LOCK
    key, token = (os.getpid(), path), object()
    if _holders.setdefault(key, token) is not token:
        raise in_use
    with ExitStack() as stack:
        stack.callback(_holders.pop, key)
        file = stack.enter_context(open(path, "ab"))
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):  # its holder has just removed it
                raise in_use
        except OSError as error:
            if error is in_use or error.errno in (errno.EACCES, errno.EAGAIN, errno.ENOENT):
                raise in_use from None  # any other error: the file system has no locks
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
                for folder in made:
                    folder.rmdir()
