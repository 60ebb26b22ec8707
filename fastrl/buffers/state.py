"""A ring's contents as a flat dictionary of numbers and arrays, and the way back into a ring of any capacity.

The arrays hold the filled slots in slot order, so that taking a state copies nothing and restoring it at
the same capacity gives a ring that behaves identically.
"""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.ring import Ring
from fastrl._core.checks import as_array, as_bool, as_dtype, as_int, describe, refuse_values
from fastrl.buffers.checkpoint import StoredArray, chunks_of

State = dict[str, Any]
SlotMap = Callable[[int, int], NDArray[np.int64] | slice]
"""Maps a range of saved rows to their new slots, with -1 for a row that is left out."""

MAX_COUNT = 2**61  # a counter, and the sum of two, stay within 64 bits
INT64 = np.dtype(np.int64)


class StateReader:
    """Returns the entries of a state, validated, and tracks the unexpected ones."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state, Mapping):
            raise TypeError(f"state must be a dict from state_dict(), got {describe(state)}.")
        self.state = state
        self.unread = set(state)

    def __contains__(self, key: str) -> bool:
        return key in self.state

    def get(self, key: str) -> Any:
        if key not in self.state:
            raise ValueError(f"state must have an entry {key!r}, got only {describe(list(self.state))}.")
        self.unread.discard(key)
        return self.state[key]

    def count(self, key: str, low: int = 0, high: int = MAX_COUNT) -> int:
        return as_int(f"state[{key!r}]", self.get(key), low, high)

    def expect(self, key: str, value: Any) -> None:
        saved = self.get(key)
        if not isinstance(saved, int | float | None) or saved != value:
            raise ValueError(f"state must come from a buffer with {key}={value}, got {describe(saved)}.")

    def column(
        self, key: str, shape: tuple[int, ...], dtype: np.dtype[Any] | None = None
    ) -> NDArray[Any] | StoredArray:
        """An array of this shape, which may still be in its file. `dtype` is the one that it is bound for."""
        column = self.get(key)
        if isinstance(column, list) and dtype is not None and dtype.kind in "iu":
            column = as_dtype(f"state[{key!r}]", column, dtype)  # NumPy's own choice might round them
        if not isinstance(column, StoredArray):
            column = as_array(f"state[{key!r}]", column)
            if column.shape == (0,) == shape[:1]:  # an empty list has no other axes
                return column.reshape(shape)
        if column.shape != shape:
            raise ValueError(f"state[{key!r}] must have shape {shape}, got {column.shape}.")
        return column

    def integers(self, key: str, shape: tuple[int, ...]) -> NDArray[np.int64]:
        column, result = self.column(key, shape), np.empty(shape, INT64)
        copy_rows(result, column, slice, key)
        return result

    def finish(self) -> None:
        if self.unread:
            extra = describe(sorted(map(str, self.unread)))
            raise ValueError(f"state must hold only what this buffer stores, got also {extra}.")


def copy_rows(
    view: NDArray[Any],
    column: NDArray[Any] | StoredArray,
    slot_map: SlotMap,
    key: str,
    checked: Callable[[NDArray[Any], NDArray[np.int64] | slice], NDArray[Any]] | None = None,
) -> None:
    """Convert, check and copy the state's entry `key` a chunk at a time, so that Ctrl-C can stop it."""
    start = 0
    for stored in chunks_of(column):
        chunk = stored if stored.dtype == view.dtype else as_dtype(f"state[{key!r}]", stored, view.dtype)
        slots = slot_map(start, start + len(chunk))
        start += len(chunk)
        if not isinstance(slots, slice):
            chunk, slots = chunk[slots >= 0], slots[slots >= 0]
        view[slots] = chunk if checked is None else checked(chunk, slots)


def restore_episode_ends(ends: NDArray[np.int64], reader: StateReader) -> None:
    """A writer's `episode_ends`, which version 1 lacks."""
    if "episode_ends" in reader:
        ends[...] = values = reader.integers("episode_ends", ends.shape)
        refuse_values("state['episode_ends']", values, values < 0, "numbers of at least 0")


def row_key(field: Field) -> str:
    return f"rows.{field.name}"


def ring_state(ring: Ring, key: Callable[[Field], str] = row_key) -> State:
    """The state of a ring that the caller has locked. Its arrays are views."""
    state: State = {"size": ring.size, "seen": ring.seen}
    state |= {"rng": ring.rng_words.view(INT64), "seeded": ring.seeded}
    if ring.arrivals is not None:
        state["arrivals"] = ring.arrivals[: ring.size]
    return state | {key(field): ring.columns[field.name][: ring.size] for field in ring.layout.fields}


def restore_ring(
    ring: Ring, reader: StateReader, key: Callable[[Field], str] = row_key, *, apply_rules: bool = True
) -> SlotMap:
    """Fill a new ring from a state, and return where the saved rows went."""
    size = reader.count("size")
    seen = reader.count("seen", size)
    fields = ring.layout.fields
    columns = [reader.column(key(field), (size, *field.shape), field.dtype) for field in fields]
    words = reader.integers("rng", (4,))
    if not words.any():
        raise ValueError("state['rng'] must be a random generator's state, got zeros.")
    ring.rng_words = words.view(np.uint64)
    ring.seeded = as_bool("state['seeded']", reader.get("seeded"))
    arrivals = reader.integers("arrivals", (size,)) if "arrivals" in reader else None
    slot_map = _assign_slots(ring, size, seen, arrivals)
    for index, (field, column) in enumerate(zip(fields, columns, strict=True)):
        checked = partial(_checked, ring, index) if apply_rules else None
        copy_rows(ring.columns[field.name], column, slot_map, key(field), checked)
    if ring.size < size:
        kept = "the newest" if ring.arrivals is None else "a uniform subset"
        warnings.warn(
            f"{size - ring.size} of {size} rows were left out: capacity {ring.capacity} keeps {kept}.",
            stacklevel=5,
        )
    return slot_map


def _checked(ring: Ring, index: int, rows: NDArray[Any], slots: NDArray[np.int64] | slice) -> NDArray[Any]:
    """Rows of one field for these slots, whose earlier fields are in place."""
    layout = ring.layout
    masks = ring.columns[layout.names[index - 1]][slots] if layout.fields[index].rule == "masked" else None
    return layout.checked(index, rows, masks)


def _assign_slots(ring: Ring, size: int, seen: int, arrivals: NDArray[np.int64] | None) -> SlotMap:
    """Set the ring's counters for `size` saved rows, and choose their slots."""
    kept = min(size, ring.capacity)
    if arrivals is None and ring.arrivals is None and (size == ring.capacity or seen == kept):
        ring.set_counts(size, seen)
        return slice
    if arrivals is not None and ring.arrivals is not None and size == kept:
        ring.set_counts(size, seen)
        ring.arrivals[:size] = arrivals
        return slice

    # Otherwise the rows that stay go into slots 0, 1, ... from the oldest on.
    oldest = seen % size if size else 0
    if arrivals is None and ring.arrivals is None:
        ring.set_counts(kept, kept)
        return lambda start, stop: (np.arange(start, stop) - oldest) % size - (size - kept)
    order = np.roll(np.arange(size), -oldest) if arrivals is None else np.argsort(arrivals, kind="stable")
    if ring.arrivals is None:
        order = order[size - kept :]
        ring.set_counts(kept, kept)
    else:
        order = order[np.sort(np.random.default_rng(ring.rng_words).choice(size, kept, replace=False))]
        ring.set_counts(kept, size if arrivals is None else seen)
    slots = np.full(size, -1, INT64)
    slots[order] = np.arange(kept)
    return lambda start, stop: slots[start:stop]
