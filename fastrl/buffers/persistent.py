"""What a buffer that takes `path=` has beyond the others."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.files import Files
from fastrl._core.buffers.forks import words_for_pickle
from fastrl._core.buffers.shared_ring import SharedRing
from fastrl._core.checks import as_int
from fastrl._core.memory import allocate
from fastrl._util.files import StrPath
from fastrl.buffers import checkpoint
from fastrl.buffers import folder as folders
from fastrl.buffers.base import Buffer, Result, Seed, from_json, to_json
from fastrl.buffers.state import State, row_key

Self = TypeVar("Self", bound="PersistentBuffer")


class _Changed(Exception):
    """Another process has begun to write."""


class PersistentBuffer(Buffer):
    """A buffer in memory or in files. Its `__init__` builds the contents within `_stored_in(path)`."""

    _row_key = staticmethod(row_key)  # what its state calls a field

    @classmethod
    def open(cls: type[Self], folder: StrPath, *, seed: Seed = None) -> Self:
        """The buffer that was made with `path=folder`, earlier or by a process that is still using it.

        Example:
            >>> import tempfile
            >>> from fastrl import RingBuffer
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     with RingBuffer(10, {"x": ((), "int64")}, path=folder) as buffer:
            ...         buffer.extend([1, 2])
            ...     with RingBuffer.open(folder) as buffer:
            ...         buffer.rows().x.tolist()
            [1, 2]
        """
        return cls._opened(folder, seed)

    @classmethod
    def load(
        cls: type[Self], path: StrPath, *, capacity: int | None = None, folder: StrPath | None = None
    ) -> Self:
        """The buffer that `save` wrote, with its own capacity unless another is given.

        It is in memory, or with `folder` a new buffer in files there.
        """
        if folder is None:
            return super().load(path, capacity=capacity)
        changes: dict[str, Any] = {} if capacity is None else {cls._CAPACITY: as_int("capacity", capacity, 1)}
        header: dict[str, Any] = {}
        with folders.created(folder, cls._KIND, header) as files:
            with checkpoint.read(path, cls._KIND) as (settings, state):
                buffer = cls._from_stored(settings, state, changes | {"path": files})
            header |= to_json(buffer._settings)
        return buffer

    def flush(self) -> None:
        """Wait until a buffer in files is on the disk, where it outlasts a crash of the machine.

        Other processes see each row at once, and a killed process loses none, without this.
        """
        if (files := self._ring.files) is not None:
            with files.threads:
                files.flush()

    def close(self) -> None:
        """Flush a buffer in files and let go of it; `with` does so too. One in memory stays as it is."""
        if (files := self._ring.files) is not None:
            with files.threads:
                files.close()

    def __enter__(self: Self) -> Self:
        if (files := self._ring.files) is not None:
            files.check_open()
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if (files := self._ring.files) is None:
            return super().__repr__()
        with suppress(OSError, ValueError):
            return f"{super().__repr__()[:-1]} in {files.name}>"
        return f"<{type(self).__name__} in {files.name}{', closed' * files.closed}>"

    def __reduce__(self) -> tuple[Any, ...]:
        ring = self._ring
        if ring.files is None:
            return super().__reduce__()
        ring.files.check_open()
        stream = words_for_pickle(ring).tolist(), ring.seeded
        arguments = type(self), str(ring.files.path.parent), self._settings.get("device"), *stream
        return _reopen, arguments, self._users_attributes()

    @classmethod
    def _opened(cls: type[Self], folder: StrPath, seed: Seed, **changes: Any) -> Self:
        with folders.opened(folder, cls._KIND) as (settings, files):
            settings = {name: changes.get(name, value) for name, value in settings.items()}
            return cls._from_settings(from_json(settings) | {"path": files, "seed": seed})

    @contextmanager
    def _stored_in(self, path: StrPath | Files | None) -> Iterator[Files | None]:
        if path is None:
            yield None
            return
        with ExitStack() as stack:
            if isinstance(path, Files):
                files = path
            else:
                files = stack.enter_context(
                    folders.opened_or_created(path, self._KIND, to_json(self._settings))
                )
            yield files
            writes = files.is_new or files is not path  # `open` makes a reader
            files.finish(self._repair_file)
            with self._ring:
                if writes and files.linked and files.mapping.writable:
                    self._ring.start_writing()
            if files is not path and files.mapping.writable:  # a restart
                self._forget_environments()

    def _repair_file(self, writing: bool) -> None:
        self._ring.read_counts()
        self._repair(writing)
        if not writing and (files := self._ring.files) is not None and files.abandoned:
            self._forget_environments()

    def _repair(self, writing: bool) -> None:
        """For linked rows in files; see `Files.finish`."""

    def _forget_environments(self) -> None:
        """The environments that last wrote the files are gone: their writer died, or this is a restart."""

    @contextmanager
    def _next_contents(self: Self, *, stays_empty: bool = False) -> Iterator[Self]:
        ring = self._ring
        if ring.files is None:
            with super()._next_contents() as other:
                yield other
            return
        with ring:
            ring.start_writing()
            with folders.replaced(ring.files, reserve=not stays_empty) as draft:
                other = self._from_settings(self._settings | {"path": draft})
                yield other
                self._adopt(other)
            with ring:  # moves on to the new file
                pass

    def _adopt(self, other: Buffer) -> None:
        if self._ring.files is None:
            super()._adopt(other)
        else:
            self._ring.take_over(other._ring)

    def _use_state(self, use: Callable[[State, Callable[[], None]], Result], folder: Path | None) -> Result:
        """Columns are read one after the other, so rows that other processes may change are copied first."""
        ring = self._ring
        if not isinstance(ring, SharedRing):
            return super()._use_state(use, folder)

        def verify() -> None:
            if ring.at_rest() != mark:
                raise _Changed

        with ring:
            if (mark := ring.at_rest()) is not None:
                with suppress(_Changed):
                    return use(self._versioned_state(), verify)
            state, rows = self._versioned_state(), _whole_rows(ring, folder, self._row_key)
            if "ptr" in state:
                state["ptr"] = rows["size"] % ring.capacity
            if "first_key" in state:  # rows keep their keys
                state["first_key"] += ring.seen - rows["seen"]
            return use(state | rows, lambda: None)


def _whole_rows(ring: SharedRing, folder: Path | None, key: Callable[[Field], str]) -> State:
    """The entries of `ring_state` that tell of rows, copied to memory or to a nameless file in `folder`."""
    with ring:
        slots, oldest, seen = ring.slots_used, ring.ptr, ring.seen
    fields = ring.layout.fields
    dtype = np.dtype([(key(field), field.dtype, field.shape) for field in fields] + [("arrivals", np.int64)])
    table = _scratch(folder, max(slots, 1) * dtype.itemsize).view(dtype)
    size, step = 0, 1 + checkpoint.CHUNK_BYTES // dtype.itemsize
    for start in range(0, slots, step):
        chosen = (oldest + np.arange(start, min(start + step, slots))) % slots
        batch, stamps = ring.take_whole(chosen)
        for name, array in zip(dtype.names or (), [*batch, stamps], strict=True):
            table[name][size : size + len(stamps)] = array
        size += len(stamps)
    state: State = {key(field): table[key(field)][:size] for field in fields}
    if ring.arrivals is None:
        return state | {"size": size, "seen": size}
    return state | {"size": size, "seen": seen, "arrivals": table["arrivals"][:size]}


def _scratch(folder: Path | None, nbytes: int) -> NDArray[np.uint8]:
    if folder is None:
        return allocate("A copy of the rows", nbytes)
    with tempfile.TemporaryFile(dir=folder) as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, nbytes)
        return np.asarray(np.memmap(file, np.uint8, "r+", shape=nbytes))


def _reopen(cls: type[Self], folder: str, device: str | None, words: list[int], seeded: bool) -> Self:
    """Stored pickles name this function, so it keeps its name and its place."""
    buffer = cls._opened(folder, 0, device=device)
    buffer._ring.rng_words, buffer._ring.seeded = np.array(words, np.uint64), seeded
    return buffer
