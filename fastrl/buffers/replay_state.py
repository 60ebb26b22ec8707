"""What a replay buffer's state has beyond its ring: open episodes, shared frames and priorities."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.frames import FramePool
from fastrl._core.buffers.priorities import PrioritizedSampler
from fastrl._core.buffers.ring import Ring
from fastrl._core.buffers.transitions import TransitionWriter
from fastrl._core.checks import as_real, refuse_values
from fastrl.buffers.checkpoint import CHUNK_BYTES, chunks_of
from fastrl.buffers.state import (
    MAX_COUNT,
    SlotMap,
    State,
    StateReader,
    copy_rows,
    restore_episode_ends,
    restore_ring,
    ring_state,
)

_EPISODE = ("episode_steps", "episode_keys", "episode_frames")
_MAX_WEIGHT = 1e39  # a priority and eps, both at their limits


def replay_state(writer: TransitionWriter) -> State:
    ring, frames, sampler = writer.ring, writer.ring.frames, writer.sampler
    state = ring_state(ring) | {"first_key": ring.first_key} | {key: getattr(writer, key) for key in _EPISODE}
    state["episode_ends"] = writer.episode_ends
    if frames is not None:
        state["frame_count"] = frames.size
        state |= {f"frames.{name}": view[: frames.size] for name, view in frames.columns.items()}
    if isinstance(sampler, PrioritizedSampler):
        state |= priority_state(sampler, ring.size)
    return state


def priority_state(sampler: PrioritizedSampler, size: int) -> State:
    return {"priorities": sampler.leaves[:size], "largest_priority": sampler.max_weight}


def restore_replay(writer: TransitionWriter, reader: StateReader) -> None:
    ring = writer.ring
    episode = {key: reader.integers(key, getattr(writer, key).shape) for key in _EPISODE}
    steps = episode["episode_steps"]
    refuse_values("state['episode_steps']", steps, (steps < 0) | (steps > MAX_COUNT), "counts of steps")
    for key, values in episode.items():
        getattr(writer, key)[...] = values
    restore_episode_ends(writer.episode_ends, reader)
    slot_map = restore_ring(ring, reader)
    ring.first_key = reader.count("first_key") + reader.count("seen") - ring.seen  # rows keep their keys
    if ring.frames is not None:
        _restore_frames(writer, ring.frames, reader)
    if isinstance(writer.sampler, PrioritizedSampler):
        restore_priorities(writer.sampler, ring.size, reader, slot_map)


def avoid_used_keys(writer: TransitionWriter, replaced: Ring) -> None:
    """Give loaded rows, and later ones, keys that the ring they replace never gave to other rows."""
    shift = shift_keys(writer.ring, replaced)
    writer.episode_keys[...] += shift
    writer.episode_ends[writer.episode_ends > 0] += shift


def shift_keys(ring: Ring, replaced: Ring) -> int:
    """The ring's own part of `avoid_used_keys`. Returns how far its keys moved."""
    used, end = replaced.first_key + replaced.seen, ring.first_key + ring.seen
    shift = used - (end - ring.size)
    if shift <= 0 or (end == used and _same_newest_rows(ring, replaced)):
        return 0
    ring.first_key += shift
    return shift


def _same_newest_rows(*rings: Ring) -> bool:
    """Whether two rings agree on as many of their newest rows as both have."""
    count = min(ring.size for ring in rings)
    step = 1 + CHUNK_BYTES // rings[0].batch_layout.stride
    for start in range(0, count, step):
        ages = np.arange(start, min(start + step, count))
        ours, theirs = (ring.take((ring.ptr - 1 - ages) % ring.capacity) for ring in rings)
        if any(a.tobytes() != b.tobytes() for a, b in zip(ours, theirs, strict=True)):
            return False
    return True


def _restore_frames(writer: TransitionWriter, frames: FramePool, reader: StateReader) -> None:
    """Load the frames that the restored rows refer to, and no others, renumbered from 0."""
    saved = reader.count("frame_count")
    fields = frames.layout.fields
    columns = [reader.column(f"frames.{field.name}", (saved, *field.shape), field.dtype) for field in fields]
    if saved > 2 * writer.frames_given * (reader.count("size") + 1) + 2 * writer.episode_frames.size:
        raise ValueError(f"state['frame_count'] must be what its rows can show, got {saved}.")

    def stacks() -> Iterator[NDArray[np.int64]]:
        for name in ("obs", "next_obs"):
            yield from chunks_of(writer.ring.columns[name][: writer.ring.size])
        for env in np.flatnonzero(writer.episode_steps):
            yield writer.episode_frames[env]

    before = np.zeros(saved + 1, np.min_scalar_type(saved))  # becomes the number of live frames before each
    for numbers in stacks():
        refuse_values(
            "Each stack", numbers, (numbers < 0) | (numbers >= saved), f"frame numbers below {saved}"
        )
        before[numbers + 1] = 1
    np.cumsum(before, dtype=before.dtype, out=before)
    for numbers in stacks():
        numbers[...] = before[numbers]
    writer.count_references(int(before[-1]))

    def slot_map(start: int, stop: int) -> NDArray[np.int64]:
        counts = before[start : stop + 1].astype(np.int64)
        return np.where(counts[1:] > counts[:-1], counts[:-1], -1)

    for field, column in zip(fields, columns, strict=True):
        copy_rows(frames.columns[field.name], column, slot_map, f"frames.{field.name}")


def restore_priorities(
    sampler: PrioritizedSampler, size: int, reader: StateReader, slot_map: SlotMap
) -> None:
    leaves = sampler.leaves
    column = reader.column("priorities", (reader.count("size"),))
    copy_rows(leaves, column, slot_map, "priorities")
    for chunk in chunks_of(leaves[:size]):
        allowed = (chunk >= 0) & (chunk <= _MAX_WEIGHT)
        refuse_values("state['priorities']", chunk, ~allowed, f"numbers from 0 to {_MAX_WEIGHT}")
    sampler.max_weight = as_real("state['largest_priority']", reader.get("largest_priority"), 1, _MAX_WEIGHT)
    sampler.rebuild()
