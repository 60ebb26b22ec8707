"""What a replay buffer's state has beyond its ring: episodes under way, shared frames and priorities."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.frames import Frames
from fastrl._core.buffers.priorities import Priorities
from fastrl._core.buffers.transitions import Transitions
from fastrl._core.checks import as_real, refuse_values
from fastrl.buffers.checkpoint import chunks_of
from fastrl.buffers.state import MAX_COUNT, Places, Reader, State, converted, place, restore_ring, ring_state

_EPISODE = ("episode_steps", "episode_keys", "episode_frames")
_MAX_WEIGHT = 1e39  # a priority and eps, both at their limits


def replay_state(store: Transitions) -> State:
    ring, frames, priorities = store.ring, store.frames, store.priorities
    state = ring_state(ring) | {"first_key": ring.first_key} | {key: getattr(store, key) for key in _EPISODE}
    if frames is not None:
        state["frame_count"] = frames.used
        state |= {f"frames.{name}": view[: frames.used] for name, view in frames.ring.views.items()}
    if priorities is not None:
        state |= {"priorities": priorities.tree.leaves[: ring.size], "largest_priority": priorities.largest}
    return state


def restore_replay(store: Transitions, reader: Reader) -> None:
    ring = store.ring
    episode = {key: reader.integers(key, getattr(store, key).shape) for key in _EPISODE}
    steps = episode["episode_steps"]
    refuse_values("state['episode_steps']", steps, (steps < 0) | (steps > MAX_COUNT), "counts of steps")
    for key, values in episode.items():
        getattr(store, key)[...] = values
    places = restore_ring(ring, reader)
    ring.first_key = reader.count("first_key") + reader.count("seen") - ring.seen  # rows keep their keys
    if store.frames is not None:
        _restore_frames(store, store.frames, reader)
    if store.priorities is not None:
        _restore_priorities(store.priorities, ring.size, reader, places)


def _restore_frames(store: Transitions, frames: Frames, reader: Reader) -> None:
    """Bring back the frames that the restored rows show, and no others, renumbered from 0."""
    saved = reader.count("frame_count")
    fields = frames.ring.layout.fields
    columns = [reader.column(f"frames.{field.name}", (saved, *field.shape)) for field in fields]
    if saved > 2 * reader.count("size") + 2 * store.episode_frames.size + 2:
        raise ValueError(f"state['frame_count'] must be what its rows can show, got {saved}.")

    def stacks() -> Iterator[NDArray[np.int64]]:
        for name in ("obs", "next_obs"):
            yield from chunks_of(store.ring.views[name][: store.ring.size])
        for env in np.flatnonzero(store.episode_steps):
            yield store.episode_frames[env]

    before = np.zeros(saved + 1, np.min_scalar_type(saved))  # becomes the number of live frames before each
    for numbers in stacks():
        refuse_values(
            "Each stack", numbers, (numbers < 0) | (numbers >= saved), f"frame numbers below {saved}"
        )
        before[numbers + 1] = 1
    np.cumsum(before, dtype=before.dtype, out=before)
    for numbers in stacks():
        numbers[...] = before[numbers]
    store.count_references(int(before[-1]))

    def places(start: int, stop: int) -> NDArray[np.int64]:
        counts = before[start : stop + 1].astype(np.int64)
        return np.where(counts[1:] > counts[:-1], counts[:-1], -1)

    for field, column in zip(fields, columns, strict=True):
        place(frames.ring.views[field.name], converted(f"frames.{field.name}", column, field.dtype), places)


def _restore_priorities(priorities: Priorities, size: int, reader: Reader, places: Places) -> None:
    leaves = priorities.tree.leaves
    column = reader.column("priorities", (reader.count("size"),))
    place(leaves, converted("priorities", column, leaves.dtype), places)
    for chunk in chunks_of(leaves[:size]):
        allowed = (chunk >= 0) & (chunk <= _MAX_WEIGHT)
        refuse_values("state['priorities']", chunk, ~allowed, f"numbers from 0 to {_MAX_WEIGHT}")
    priorities.largest = as_real("state['largest_priority']", reader.get("largest_priority"), 1, _MAX_WEIGHT)
    priorities.tree.rebuild(size)
