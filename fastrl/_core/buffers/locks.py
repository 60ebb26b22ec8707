"""The lock file of a buffer's folder. Its locks end with their process, and a forked child has none."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fcntl import F_RDLCK, F_UNLCK, F_WRLCK
from pathlib import Path
from threading import Lock
from weakref import WeakSet, WeakValueDictionary

from fastrl._core.buffers import mapping
from fastrl._core.buffers.threads import ThreadLock

READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
_USE, _SETUP = 0, 1  # bytes; the seats of slots.h follow
_PATIENCE = {_USE: 5.0, _SETUP: 60.0}  # seconds


class LockFile:
    """One opening of the file. A folder that is read-only and lacks it has the descriptor -1."""

    _file: int | None = None

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file, self.identity = self._open()
        _OPEN.add(self)

    @property
    def file(self) -> int:
        if self._file is None:
            self._file, identity = self._open()
            if identity != self.identity:
                self.close()
                raise FileNotFoundError(f"The buffer in {str(self.path.parent)!r} was removed while in use.")
        return self._file

    def close(self) -> None:
        """The next use opens it again."""
        file, self._file = self._file, None
        if file is not None and file >= 0:
            os.close(file)

    __del__ = close

    def _open(self) -> tuple[int, object]:
        try:
            file = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            if error.errno not in READ_ONLY:
                raise
            if not self.path.exists():
                return -1, self.path
            file = os.open(self.path, os.O_RDONLY)
        status = os.fstat(file)
        return file, (status.st_dev, status.st_ino)


class Access(LockFile):
    """What all of a process's handles on one folder share.

    A buffer that links rows is locked by each call that reads it, and by its writer for good. `writers` has
    a token for each handle of this process that writes.
    """

    def __init__(self, path: Path) -> None:
        self.threads = ThreadLock()
        self.writers: set[object] = set()
        super().__init__(path)

    def start_reading(self) -> None:
        if not self.writers and not self._lock(_USE, F_RDLCK):
            raise self._in_use()

    def start_writing(self) -> None:
        """Waits for calls that are reading."""
        for _ in _attempts(_PATIENCE[_USE]):
            if self._lock(_USE, F_WRLCK):
                return
            if mapping.lock_of_others(self.file, _USE) == F_WRLCK:
                raise self._in_use()
        raise self._in_use("reading")

    def release(self) -> None:
        """Unless a handle of this process writes."""
        if not self.writers and self._file is not None:
            self._lock(_USE, F_UNLCK)

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """One process at a time creates the buffer, or repairs it."""
        with self.threads:
            try:
                if not any(self._lock(_SETUP, F_WRLCK) for _ in _attempts(_PATIENCE[_SETUP])):
                    raise self._in_use("creating or repairing")
                yield
            finally:
                with suppress(OSError):
                    self._lock(_SETUP, F_UNLCK)

    def _lock(self, byte: int, kind: int) -> bool:
        if self.file < 0:
            return True
        try:
            return mapping.lock(self.file, byte, kind)
        except OSError as error:
            message = f"path must be on a file system with locks, got {str(self.path.parent)!r}"
            raise OSError(error.errno, f"{message}: {error.strerror}") from None

    def _in_use(self, doing: str = "writing to") -> OSError:
        message = f"Another process is {doing} the buffer in {str(self.path.parent)!r}."
        if doing == "writing to":
            message += (
                " A buffer that links rows (n-step, shared frames, sequences, priorities) is its writer's "
                "alone until that calls close(). Any number of processes may then open it and sample."
            )
        return BlockingIOError(message)


_OPEN: WeakSet[LockFile] = WeakSet()
_ACCESSES: WeakValueDictionary[object, Access] = WeakValueDictionary()
_registry = Lock()


def access_to(path: Path) -> Access:
    new = Access(path)
    with _registry:
        return _ACCESSES.setdefault(new.identity, new)


def _attempts(seconds: float) -> Iterator[None]:
    deadline, pause = time.monotonic() + seconds, 1e-5
    while time.monotonic() < deadline:
        yield
        time.sleep(pause)
        pause = min(2 * pause, 2e-3)


def _after_fork() -> None:
    """The child's descriptors would keep the parent's locks alive."""
    global _registry
    _registry = Lock()
    for lock in _OPEN:
        lock.close()
        if isinstance(lock, Access):
            lock.writers.clear()
            lock.threads.forget_other_threads()


os.register_at_fork(after_in_child=_after_fork)
