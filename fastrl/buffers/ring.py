"""The general buffer: any fields, FIFO or reservoir eviction."""

from collections.abc import Mapping
from typing import Any, Literal

from fastrl._core.buffers.ring import RingFront
from fastrl._core.buffers.samplers import Sampler
from fastrl._core.buffers.shared_ring import new_ring
from fastrl._core.checks import as_bool, as_choice, as_int, describe
from fastrl._core.staging import allocator
from fastrl._spaces import as_named_leaves, named_fields
from fastrl._util.files import StrPath
from fastrl.buffers.base import Seed
from fastrl.buffers.batch import batch_type
from fastrl.buffers.persistent import PersistentBuffer

Eviction = Literal["fifo", "reservoir"]
EVICTIONS = ("fifo", "reservoir")


class RingBuffer(RingFront, PersistentBuffer):
    """A fixed number of rows, each with the same named fields.

    Args:
        capacity: The most rows to keep. Memory is taken up only as rows arrive.
        fields: `{name: (shape, dtype)}`. A value is refused if its shape differs, or if the dtype cannot
            hold it; floats may be rounded.
        eviction: Once full, "fifo" replaces the oldest row; "reservoir" keeps a uniform sample of all the
            rows that were ever added.
        path: Keep the rows in this folder, where they may exceed memory, outlast the process, and be added to
            and sampled by several processes at once. A buffer that is already there is opened.
        device: Return tensors on this torch device instead of arrays.
        seed: For sampling and for the reservoir.

    Example:
        >>> buffer = RingBuffer(2, {"obs": ((2,), "float32"), "action": ((), "int64")})
        >>> for step in range(3):
        ...     buffer.add([0.5, 1.5], action=step)
        >>> buffer.rows().action.tolist(), buffer.sample(8).obs.shape
        ([1, 2], (8, 2))
    """

    _KIND = "RingBuffer"
    _CONTENTS = ("_ring", "_row_sampler")
    _DERIVED = ("_batch",)

    def __init__(
        self,
        capacity: int,
        fields: Mapping[str, Any],
        *,
        eviction: Eviction = "fifo",
        path: StrPath | None = None,
        device: Any = None,
        seed: Seed = None,
    ) -> None:
        capacity = as_int("capacity", capacity, 1)
        group = as_named_leaves("fields", fields)
        if not group.parts:
            raise ValueError("fields must have at least one field, got none.")
        reservoir = as_choice("eviction", eviction, EVICTIONS) == "reservoir"
        self._settings = {"capacity": capacity, "fields": group, "eviction": eviction}
        self._set_device(device, named_fields(group))
        with self._stored_in(path) as files:
            self._ring = new_ring(
                named_fields(group), capacity, files=files, linked=False, reservoir=reservoir, seed=seed
            )
        self._row_sampler = Sampler(self._ring)
        self._batch = batch_type(self._ring.layout.names)

    @property
    def capacity(self) -> int:
        return self._ring.capacity

    def extend(self, /, *arrays: Any, **named: Any) -> None:
        """Add many rows, from one array for each field, as if by one `add` each."""
        self._ring.extend(arrays, named)

    def sample(self, batch_size: int, *, replace: bool = True, out: Any = None) -> Any:
        """Rows drawn uniformly, as a named tuple of contiguous arrays.

        Args:
            batch_size: With `replace=False`, at most the number of stored rows.
            replace: Whether a row may be drawn more than once.
            out: An earlier batch of the same size, to be overwritten and returned.
        """
        if out is not None:
            names = self._batch._fields
            if not isinstance(out, tuple | list) or len(out) != len(names) or any(a is None for a in out):
                raise TypeError(
                    f"out must be a tuple with arrays for {', '.join(names)}, got {describe(out)}."
                )
        batch_size = as_int("batch_size", batch_size, 1)
        into = allocator(self._device) if out is None else out
        arrays = self._row_sampler.sample(batch_size, as_bool("replace", replace), into)
        if out is None:
            return tuple.__new__(self._batch, self._to_device(arrays))
        return out if isinstance(out, self._batch) else self._batch(*out)

    def rows(self) -> Any:
        """A copy of every stored row, oldest first, as the same named tuple as a sample."""
        with self._locked():
            arrays = self._ring.take()
        return self._batch(*self._to_device(arrays))

    def take(self, indices: Any) -> Any:
        """These entries of `rows()`, without a copy of the others: for a sampler of your own.

        Args:
            indices: Integers of any shape, which leads that of each field. 0 is the oldest row and -1 the
                newest.

        Example:
            >>> buffer = RingBuffer(3, {"x": ((), "int64")})
            >>> buffer.extend([10, 11, 12, 13])
            >>> buffer.take([0, -1]).x.tolist()
            [11, 13]
        """
        with self._locked():
            arrays = self._ring.take_rows(indices)
        return self._batch(*self._to_device(arrays))
