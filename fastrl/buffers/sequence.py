"""Windows of consecutive steps, for recurrent agents and world models."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from fastrl._core.buffers.sequences import SequenceFront, SequenceWriter
from fastrl._core.buffers.windows import WindowSampler
from fastrl._core.checks import as_choice, as_int, as_real
from fastrl._core.memory import check_fits
from fastrl._core.staging import allocator
from fastrl._spaces import as_named_leaves, named_fields
from fastrl._util.files import StrPath
from fastrl.buffers.base import Buffer, Seed
from fastrl.buffers.batch import batch_type
from fastrl.buffers.persistent import PersistentBuffer
from fastrl.buffers.replay_state import priority_state, restore_priorities, shift_keys
from fastrl.buffers.state import State, StateReader, restore_ring, ring_state
from fastrl.buffers.writer import EpisodicBuffer

Boundaries = Literal["inside", "pad", "cross"]
BOUNDARIES = ("inside", "pad", "cross")
MAX_COUNT = 2**31 - 1  # a row has its environment, and the distance to its next step, in 32 bits each
_RESERVED = ("first", "last", "valid", "keys", "priority", "priorities")


class SequenceBuffer(SequenceFront, EpisodicBuffer, PersistentBuffer):
    """Steps of any fields, sampled as windows of `length` consecutive steps of one environment.

    Args:
        capacity: The most steps to keep, of all environments together.
        fields: `{name: (shape, dtype)}` of one step, as in `RingBuffer`.
        length: The steps in a window.
        num_envs: With it, each argument of `add` has a leading axis of this length.
        boundaries: What a window does at an episode's end. "inside": only windows that lie in one episode
            are drawn. "pad": any step may start a window, which is zero and not valid past the episode's last
            step so far. "cross": windows run on into that environment's next episode.
        alpha: With it, windows are drawn in proportion to `(priority + eps) ** alpha`, and else uniformly.
        eps: Added to each priority, so that none is 0.
        path: Keep the steps in this folder, where they may exceed memory and outlast the process. A buffer
            that is already there is opened. Other processes are refused until this one closes it.
        device: Return tensors on this torch device instead of arrays.
        seed: For sampling.

    Example:
        >>> buffer = SequenceBuffer(1000, {"x": ((), "int64")}, length=3)
        >>> buffer.extend([1, 2, 11, 12, 13], last=[False, True, False, False, True])
        >>> batch = buffer.sample(1)
        >>> batch.x.tolist(), batch.first.tolist()
        ([[11, 12, 13]], [[True, False, False]])
    """

    _KIND = "SequenceBuffer"
    _CONTENTS = ("_step_writer", "_ring", "_row_sampler")
    _DERIVED = ("_batch",)

    def __init__(
        self,
        capacity: int,
        fields: Mapping[str, Any],
        *,
        length: int,
        num_envs: int | None = None,
        boundaries: Boundaries = "inside",
        alpha: float | None = None,
        eps: float = 1e-6,
        path: StrPath | None = None,
        device: Any = None,
        seed: Seed = None,
    ) -> None:
        capacity, length = as_int("capacity", capacity, 1, MAX_COUNT), as_int("length", length, 1, MAX_COUNT)
        group = as_named_leaves("fields", fields, _RESERVED if alpha is None else (*_RESERVED, "weights"))
        if not group.parts:
            raise ValueError("fields must have at least one field, got none.")
        if as_choice("boundaries", boundaries, BOUNDARIES) != "pad" and length > capacity:
            raise ValueError(f"length must be at most the capacity {capacity}, got {length}.")
        options: dict[str, Any] = {
            "length": length,
            "num_envs": None if num_envs is None else as_int("num_envs", num_envs, 1, MAX_COUNT),
            "boundaries": str(boundaries),
            "alpha": None if alpha is None else as_real("alpha", alpha, 0, 1),
            "eps": as_real("eps", eps, 0, float(np.finfo(np.float32).max)),
        }
        self._settings = {"capacity": capacity, "fields": group, **options}
        steps = named_fields(group)
        check_fits(f"A window of length {length} of these fields", length * sum(f.nbytes + 10 for f in steps))
        self._set_device(device, steps)
        with self._stored_in(path) as files:
            self._step_writer = SequenceWriter(capacity, steps, **options, seed=seed, files=files)
            self._ring, self._row_sampler = self._step_writer.ring, WindowSampler(self._step_writer)
        self._batch = batch_type(self._row_sampler.layout.names)

    @property
    def capacity(self) -> int:
        return self._ring.capacity

    @property
    def num_windows(self) -> int:
        """How many different windows there are to draw. `sample` needs one; `len()` counts steps."""
        return self._step_writer.num_windows

    def extend(self, /, *arrays: Any, last: Any = None, priorities: Any = None, **named: Any) -> None:
        """Store T consecutive steps, as if by one `add` each. They go on with the open episode.

        Args:
            *arrays: One for each field, (T, ...), or with `num_envs` (T, N, ...).
            last: (T,) or (T, N): which steps end an episode. By default none does.
            priorities: Of the same shape: with `alpha`, that of the window which starts at each step.
            **named: The arrays that are not in `arrays`.
        """
        self._step_writer.extend(None, arrays, named, last, priorities)

    def sample(self, batch_size: int, *, beta: float = 0.4, out: Any = None) -> Any:
        """A named tuple of windows, with each field (B, length, ...), and then these of shape (B, length).

        `first` is true at a step that began an episode, `valid` is false for padding, and `keys` are for
        `update`, with -1 for padding. With `alpha` there are also (B,) `weights`, and sampling is stratified,
        both as in `PrioritizedReplayBuffer`.

        Args:
            batch_size: The number of windows. They may overlap or repeat.
            beta: With `alpha`, the exponent of the importance weights, in [0, 1].
            out: An earlier batch of the same size, to be overwritten and returned.
        """
        if out is not None:
            self._check_out(out)
        into = allocator(self._device) if out is None else out
        arrays = self._row_sampler.sample(
            as_int("batch_size", batch_size, 1), as_real("beta", beta, 0, 1), into
        )
        return tuple.__new__(self._batch, self._to_device(arrays)) if out is None else out

    def update(self, /, keys: Any, **fields: Any) -> int:
        """Overwrite some fields of sampled steps, such as recurrent states that were computed afresh.

        Padding is skipped, and so is a step that has since been replaced. Of a key that comes twice, the
        later value stays. Returns how many were applied.

        Args:
            keys: A batch's `keys`, or any part of them.
            **fields: The new values, each with the shape of `keys` in front of the field's own.
        """
        return self._step_writer.update(keys, fields)

    def update_priorities(self, keys: Any, priorities: Any) -> int:
        """Set the priorities of sampled windows, in a buffer with `alpha`. Returns how many were applied.

        Args:
            keys: (B,) keys of the windows' first steps, or a batch's `keys` whole. A step that starts no
                window is skipped, and so is one that has since been replaced.
            priorities: (B,) numbers of at least 0.
        """
        return self._step_writer.update_priorities(keys, priorities)

    def _repair(self, writing: bool) -> None:
        self._step_writer.repair()

    def _forget_environments(self) -> None:
        self._step_writer.in_episode[:] = 0

    def _add_to(
        self, env: int, /, *values: Any, last: Any = False, priority: Any = None, **named: Any
    ) -> None:
        self._step_writer.add_to(env, values, named, last, priority)

    def _extend_to(
        self, env: int, /, *arrays: Any, last: Any = None, priorities: Any = None, **named: Any
    ) -> None:
        self._step_writer.extend(env, arrays, named, last, priorities)

    def _end_episode(self, env: int, /) -> None:
        self._step_writer.end_episode(env)

    def _must_match(self) -> State:
        numbers = {name: self._settings[name] for name in ("length", "num_envs", "alpha")}
        return numbers | {name: self._settings["boundaries"] == name for name in BOUNDARIES[1:]}

    def _state(self) -> State:
        ring, writer = self._ring, self._step_writer
        state = self._must_match() | ring_state(ring)
        state |= {"first_key": ring.first_key, "in_episode": writer.in_episode}
        return state | priority_state(writer.starts, ring.size) if writer.prioritized else state

    def _restore(self, reader: StateReader) -> None:
        ring, writer = self._ring, self._step_writer
        for name, value in self._must_match().items():
            reader.expect(name, value)
        writer.in_episode[...] = reader.integers("in_episode", writer.in_episode.shape) != 0
        slot_map = restore_ring(ring, reader)
        ring.first_key = reader.count("first_key") + reader.count("seen") - ring.seen  # steps keep their keys
        if writer.prioritized:
            restore_priorities(writer.starts, ring.size, reader, slot_map)
        with ring:
            writer.relink()

    def _adopt(self, other: Buffer) -> None:
        with self._locked():
            shift_keys(other._ring, self._ring)
            super()._adopt(other)
