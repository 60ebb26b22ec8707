"""One handle on a buffer's file: its arrays, room for them on the disk, and the right to read and to write.

Any number of processes may write a ring whose rows stand alone (slots.h). One that links its rows has one
writer at a time, whose unfinished step is undone if it dies (journal.h). docs/files.md describes the format.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any, NoReturn
from weakref import WeakMethod, WeakSet

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastrl._core.buffers.locks import READ_ONLY, Access, LockFile
from fastrl._core.buffers.mapping import Mapping
from fastrl._core.buffers.threads import ThreadLock
from fastrl._core.memory import allocate

Json = dict[str, Any]
Repair = Callable[[bool], None]

CHECKSUM, REPLACED, UNFINISHED, WRITERS = range(4)  # the words of the array "head"
_SMALL, _HUGE_PAGE = 1 << 20, 2 << 20


def stored_array(
    files: Files | None, name: str, shape: tuple[int, ...], dtype: DTypeLike, what: str, spare: int = 0
) -> NDArray[Any]:
    """Zeros in memory, or an array of the file. `what` names the argument that its size comes from.

    It has `spare` more entries along the first axis, for a worst case that is not expected and need not fit.
    """
    if files is not None:
        return files.array(name, shape, dtype, what, spare)
    entry = prod(shape[1:]) * np.dtype(dtype).itemsize
    memory = allocate(what, shape[0] * entry, spare=spare * entry)
    return memory.view(dtype).reshape(shape[0] + spare, *shape[1:])


class Files:
    """A buffer's constructor asks for its arrays, and then calls `finish`. The ring calls the rest, locked.

    Args:
        path: Where the file is, or is going to be.
        arrays: The header's description of each array. A new buffer's are added to it.
        access: None for a draft, which no other handle can see.
        draft: The empty file in which to build.

    Attributes:
        linked: Whether rows depend on each other, which the ring says.
        step_bytes: The most that one step puts in the journal.
        reserves: Whether large arrays get their room at once, or only before the first write.
    """

    mapping: Mapping
    linked, reserves, step_bytes, _wrote = False, True, 0, False

    def __init__(self, path: Path, arrays: Json, access: Access | None, draft: str | None = None) -> None:
        self.path, self.arrays, self._access, self.is_new = path, arrays, access, draft is not None
        self._token, self._seat = object(), None if access is None else LockFile(access.path)
        self._views: dict[str, NDArray[np.uint8]] = {}
        self._reserved: dict[str, int] = {}  # bytes that each array must have on the disk
        self._checked: int | None = None  # the word WRITERS when this handle last checked the contents
        self._repair: Callable[[], Repair | None] = lambda: None
        self.threads = ThreadLock() if access is None else access.threads
        self.mapping = Mapping(*_open(draft or path))
        self.head = self.array("head", (8,), np.int64, "A buffer")
        self.mapping.watch(self.head[REPLACED:])
        _HANDLES.add(self)

    @property
    def name(self) -> str:
        return repr(str(self.path.parent))

    @property
    def abandoned(self) -> bool:
        """For a reader of linked rows: whether their last writer ended without closing them."""
        return bool(self.head[UNFINISHED]) and self._access is not None and not self._access.writers

    @property
    def closed(self) -> bool:
        return self.mapping.file < 0

    def check_open(self) -> None:
        if self.closed:
            raise ValueError(f"The buffer in {self.name} is closed.")

    def array(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike, what: str, spare: int = 0
    ) -> NDArray[Any]:
        entry = prod(shape[1:]) * np.dtype(dtype).itemsize
        needed, shape = shape[0] * entry, (shape[0] + spare, *shape[1:])
        nbytes, end = shape[0] * entry, self.mapping.length
        described = {"dtype": np.dtype(dtype).str, "shape": list(shape)}
        if self.is_new:
            if self.reserves:
                self._check_room(what, needed)
            offset = end + -end % (_HUGE_PAGE if nbytes >= 4 * _HUGE_PAGE else 64)
            self.arrays.setdefault(name, {"offset": offset, **described})
        stored = self.arrays.get(name, {})
        offset = stored.get("offset")
        if type(offset) is not int or offset < 0 or offset % 64 or not described.items() <= stored.items():
            self.damaged(f"its array {name!r} must be {described}, got {stored!r:.200}")
        if self.is_new:
            with self._growing(what):
                os.ftruncate(self.mapping.file, max(end, offset + nbytes))
        self._check_length(self.mapping.file, offset + nbytes)
        self._reserved[name] = needed
        if self.is_new and (self.reserves or needed < _SMALL):
            self._allocate(name, 0, needed, what)
        self._views[name] = self.mapping.map(offset, nbytes)
        return self._views[name].view(dtype).reshape(shape)

    def describe(self, name: str, columns: Json) -> None:
        """Say, or check, where the fields lie in the rows of an array."""
        if self.is_new:
            self.arrays[name].setdefault("columns", columns)
        if self.arrays[name].get("columns") != columns:
            self.damaged(f"its array {name!r} has other columns than its fields need")

    def finish(self, repair: Repair) -> None:
        """For linked rows, the method `repair(writing)` runs before a first read or write.

        It raises ValueError for arrays that are unsafe to use, and rebuilds those that the journal leaves
        out. Unless `writing`, other readers may be at work, so nothing that is right may change for a moment.
        """
        self._repair = WeakMethod(repair)
        if self.linked:
            self._journal = self.array("journal", (2 + self.step_bytes // 8,), np.int64, "A step")
            self.mapping.keep_journal(self._journal)
        self.is_new = False

    def reserve(self, name: str, nbytes: int) -> int:
        """Make sure of room for so many bytes of an array that has spare ones. Returns how many have it."""
        have = self._reserved[name]
        nbytes = min(nbytes, len(self._views[name]))
        if nbytes > have:
            nbytes = min(nbytes + _SMALL, len(self._views[name]))
            self._allocate(name, have, nbytes, "Storing more frames")
            self._reserved[name] = nbytes
        return self._reserved[name]

    def start_reading(self) -> None:
        """Before a call; `stop_reading` follows it."""
        access, mapping = self._access, self.mapping
        self.check_open()
        if access is not None and self.linked:
            access.start_reading()
        self._follow()
        if access is None or self._seat is None:
            return
        if self._checked is None:
            self._reserve_all()
        if not self.linked:
            mapping.use_locks(self._seat.file)
            mapping.may_read, self._checked = True, 0
        elif not mapping.writable:
            if self._checked != self.head[WRITERS]:  # drops the private copy of what was repaired
                mapping.replace(os.dup(mapping.file))
                self._recover(writing=False)
        elif self.abandoned:
            with access.setting_up():
                self._recover(writing=False)
                self.head[UNFINISHED] = 0
        elif self._checked is None:
            self._recover(writing=False)

    def stop_reading(self) -> None:
        if self._access is not None:
            self._access.release()

    def start_writing(self) -> None:
        """Between `start_reading` and `stop_reading`."""
        access, mapping = self._access, self.mapping
        if not mapping.writable:
            raise PermissionError(f"The buffer in {self.name} is read-only: it can be sampled, not changed.")
        if access is not None and self._seat is not None:
            if self.linked:
                access.start_writing()
            self._reserve_all()
            if self.linked:
                self.head[UNFINISHED] = 1
                self.head[WRITERS] += 1
                self._recover(writing=True)
                access.writers.add(self._token)
            else:
                self._seat.close()
                mapping.use_locks(self._seat.file)
                if not mapping.sit_down():
                    raise BlockingIOError(f"The buffer in {self.name} has the most writers that it can have.")
        mapping.may_read = mapping.may_write = self._wrote = True

    def flush(self) -> None:
        self.check_open()
        if self.mapping.writable:
            with self._growing("The buffer"):
                self.mapping.flush()

    def close(self, *, flush: bool = True) -> None:
        if self.closed:
            return
        access = self._access
        try:
            if self._wrote and os.fstat(self.mapping.file).st_size >= self.mapping.length:
                if access is not None and access.writers == {self._token} and not self._journal[0]:
                    self.head[UNFINISHED] = 0
                if flush:
                    self.flush()
        finally:
            self.mapping.replace(-1)
            self._access = self._seat = None
            if access is not None and self._token in access.writers:
                access.writers.remove(self._token)
                access.release()

    def __del__(self) -> None:
        with suppress(AttributeError, OSError, TypeError):  # half built, or the interpreter is ending
            self.close(flush=False)

    def damaged(self, reason: str) -> NoReturn:
        raise ValueError(f"The buffer in {self.name} is damaged: {reason}.")

    def _follow(self) -> None:
        """Move on to the file that has taken this one's place, as loading and some clearing make one."""
        mapping = self.mapping
        self._check_length(mapping.file, mapping.length)
        if not self.head[REPLACED] or os.path.samestat(os.fstat(mapping.file), os.stat(self.path)):
            return
        file, writable = _open(self.path)
        try:
            self._check_length(file, mapping.length)
            if os.pread(file, 8, 0) != self.head[CHECKSUM].tobytes() or writable < mapping.writable:
                self.damaged("another buffer has taken its place")
        except ValueError:
            os.close(file)
            raise
        mapping.replace(file)
        self._checked = None

    def _recover(self, *, writing: bool) -> None:
        """Undo an unfinished step, last change first."""
        journal, changes, at = self._journal, [], 1
        if not 0 <= journal[0] < len(journal):
            self.damaged("its journal has no end")
        while at < journal[0]:
            offset, nbytes = journal[at : at + 2].tolist()
            old = journal[at + 2 :].view(np.uint8)[: max(nbytes, 0)]
            place = self._bytes_at(offset, nbytes)
            if not 0 < nbytes == len(old) == len(place):
                self.damaged("its journal tells of bytes that it does not have")
            changes.append((place, old))
            at += 2 + (nbytes + 7) // 8
        for place, old in reversed(changes):
            place[:] = old
        if journal[0]:
            journal[0] = 0
        repair = self._repair()
        if repair is None:
            raise ValueError(f"The buffer in {self.name} is closed.")
        try:
            repair(writing)
        except ValueError as error:
            self.damaged(str(error).rstrip("."))
        self._checked = int(self.head[WRITERS])

    def _bytes_at(self, offset: int, nbytes: int) -> NDArray[np.uint8]:
        """Fewer if no array has them all."""
        for name, view in self._views.items():
            if 0 <= (start := offset - self.arrays[name]["offset"]) < len(view):
                return view[start : start + nbytes]
        return np.empty(0, np.uint8)

    def _check_length(self, file: int, needed: int) -> None:
        length = os.fstat(file).st_size
        if length < needed:
            self.damaged(f"{self.path.name} is truncated, to {length:,} bytes of at least {needed:,}")

    def _reserve_all(self) -> None:
        """A copy of the file may have holes, and a page that finds no room on the disk is SIGBUS."""
        if self.mapping.writable and os.fstat(self.mapping.file).st_blocks * 512 < self.mapping.length:
            for name, nbytes in self._reserved.items():
                self._allocate(name, 0, nbytes, "The buffer")

    def _allocate(self, name: str, start: int, stop: int, what: str) -> None:
        if start < stop and hasattr(os, "posix_fallocate"):
            with self._growing(what):
                os.posix_fallocate(self.mapping.file, self.arrays[name]["offset"] + start, stop - start)

    def _check_room(self, what: str, nbytes: int) -> None:
        disk = os.fstatvfs(self.mapping.file)
        free = disk.f_bavail * disk.f_frsize
        if nbytes > (free if disk.f_blocks else 2**62):  # some file systems tell nothing
            needed = min(nbytes, 10**30) / 1e6
            message = (
                f"{what} needs {needed:,.1f} MB in {self.name}, but the disk has {free / 1e6:,.1f} MB free."
            )
            raise OSError(errno.ENOSPC, message)

    @contextmanager
    def _growing(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"{what} needs room in {self.name} that the system refused: {error.strerror}."
            raise OSError(error.errno, message) from None


def _open(path: Path | str) -> tuple[int, bool]:
    """A descriptor, and whether it may write."""
    try:
        return os.open(path, os.O_RDWR), True
    except OSError as error:
        if error.errno not in READ_ONLY:
            raise
    return os.open(path, os.O_RDONLY), False


_HANDLES: WeakSet[Files] = WeakSet()


def _after_fork() -> None:
    """The child has neither the parent's seat nor its lock."""
    for files in _HANDLES:
        files.mapping.may_read = files.mapping.may_write = files._wrote = False


os.register_at_fork(after_in_child=_after_fork)
