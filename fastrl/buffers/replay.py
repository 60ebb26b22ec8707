"""Replay buffers for off-policy learning."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any, ClassVar, Generic, cast, overload

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.files import Files
from fastrl._core.buffers.priorities import PrioritizedSampler
from fastrl._core.buffers.samplers import Sampler
from fastrl._core.buffers.trajectories import TrajectoryWriter
from fastrl._core.buffers.transitions import ReplayFront, TransitionWriter
from fastrl._core.checks import as_array, as_bool, as_int, as_real
from fastrl._core.staging import allocator
from fastrl._spaces import Leaf, Space, as_named_leaves, as_shape, as_space, named_fields
from fastrl._util.files import StrPath
from fastrl.buffers.base import Buffer, Seed, as_autoreset
from fastrl.buffers.batch import ExtraName, PrioritizedBatch, ReplayBatch, batch_type
from fastrl.buffers.persistent import PersistentBuffer
from fastrl.buffers.replay_state import avoid_used_keys, replay_state, restore_replay
from fastrl.buffers.state import State, StateReader
from fastrl.buffers.writer import EpisodicBuffer

MAX_N_STEP = MAX_FRAME_STACK = 10_000
_STANDARD = ReplayBatch._fields
_RESERVED = (*_STANDARD, "action", "reward", "truncated", "valid", "weights", "keys")
_MUST_MATCH = ("num_envs", "n_step", "gamma", "frame_stack", "alpha")
_EVERY_ENV = -1
_ALL = object()  # in place of indices
_EVIDENCE = 32  # rows that tell frames from stacks


def _check_stacks(space: Space, frame_stack: int) -> None:
    for field in space.fields("observation_space"):
        if field.shape[:1] != (frame_stack,):
            raise ValueError(
                f"With stacked=True, the first axis of {field.name} must have the length frame_stack, "
                f"{frame_stack}, got the shape {field.shape}."
            )


def _shaped_like_stacks(space: Space, frame_stack: int) -> bool:
    shapes = [field.shape for field in space.fields("observation_space")]
    return frame_stack > 1 and {x[:1] for x in shapes} == {(frame_stack,)} and max(map(len, shapes)) > 1


class _Replay(ReplayFront, EpisodicBuffer, Generic[ExtraName]):
    """A writer of transitions, its ring and a sampler."""

    _CONTENTS = ("_step_writer", "_trajectory_writer", "_ring", "_row_sampler")
    _MARKS_EPISODES: ClassVar[bool] = False
    _DERIVED = ("_batch", "_own_settings")
    _own_settings: Mapping[str, Any] = {}  # a subclass's, which it sets before it calls `__init__`
    _may_hold_stacks = False  # that were taken for single frames

    def __init__(
        self,
        capacity: int,
        observation_space: Any,
        action_space: Any,
        *,
        num_envs: int | None = None,
        n_step: int = 1,
        gamma: float = 0.99,
        share_observations: bool = False,
        frame_stack: int = 1,
        stacked: bool | None = None,
        reward_shape: int | tuple[int, ...] = (),
        extra_fields: Mapping[ExtraName, Any] | None = None,
        autoreset: str | Enum | None = None,
        path: StrPath | None = None,
        device: Any = None,
        seed: Seed = None,
    ) -> None:
        extra_fields = {} if extra_fields is None else extra_fields
        self._settings = {
            "capacity": as_int("capacity", capacity, 1),
            "observation_space": as_space("observation_space", observation_space),
            "action_space": as_space("action_space", action_space),
            "num_envs": None if num_envs is None else as_int("num_envs", num_envs, 1),
            "n_step": as_int("n_step", n_step, 1, MAX_N_STEP),
            "gamma": as_real("gamma", gamma, 0, 1),
            "share_observations": as_bool("share_observations", share_observations),
            "frame_stack": as_int("frame_stack", frame_stack, 1, MAX_FRAME_STACK),
            "stacked": stacked is not None and as_bool("stacked", stacked),
            "reward_shape": as_shape("reward_shape", reward_shape),
            "extra_fields": as_named_leaves("extra_fields", extra_fields, _RESERVED),
            "autoreset": as_autoreset(autoreset),
            **self._own_settings,
        }
        settings = self._settings
        space, actions = settings["observation_space"], settings["action_space"]
        if settings["stacked"]:
            _check_stacks(space, settings["frame_stack"])
        elif stacked is None and _shaped_like_stacks(space, settings["frame_stack"]):
            self._may_hold_stacks = True
        extras = named_fields(settings["extra_fields"])
        self._set_device(device, [*space.fields("obs"), *actions.fields("actions"), *extras])
        with self._stored_in(path) as files:
            self._build(files, seed)
        self._batch = batch_type((*_STANDARD, *settings["extra_fields"].parts))

    def _build(self, files: Files | None, seed: Seed) -> None:
        settings = self._settings
        space, actions = settings["observation_space"], settings["action_space"]
        self._step_writer = TransitionWriter(
            settings["capacity"],
            space.fields("obs"),
            space.fields("next_obs"),
            actions.fields("actions"),
            named_fields(settings["extra_fields"]),
            flatten_obs=None if isinstance(space, Leaf) else space.flatten,
            flatten_action=None if isinstance(actions, Leaf) else actions.flatten,
            reward_shape=settings["reward_shape"],
            num_envs=settings["num_envs"],
            n_step=settings["n_step"],
            gamma=settings["gamma"],
            shared=settings["share_observations"] or settings["frame_stack"] > 1,
            stack=settings["frame_stack"],
            stacked=settings["stacked"],
            marks_episodes=self._MARKS_EPISODES,
            autoreset=settings["autoreset"],
            seed=seed,
            files=files,
            prioritized="alpha" in settings,
        )
        self._trajectory_writer = TrajectoryWriter(self._step_writer, settings["autoreset"])
        self._ring = self._step_writer.ring
        self._row_sampler = Sampler(self._ring)

    def _repair(self, writing: bool) -> None:
        self._step_writer.repair(writing)

    def _forget_environments(self) -> None:
        self._step_writer.episode_ends[:] = 0  # new ones begin with a real step

    @property
    def capacity(self) -> int:
        return self._ring.capacity

    def _carry_over(self, empty: Any) -> None:
        super()._carry_over(empty)
        empty._step_writer.episode_ends[...] = self._step_writer.episode_ends  # a reset step may follow

    def extend(
        self,
        obs: Any,
        actions: Any,
        rewards: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any,
        *,
        valid: Any = None,
        **extras: Any,
    ) -> None:
        """Store T consecutive steps, as if by one `add` each: its arguments, with a leading axis T.

        Args:
            next_obs: None where a step's successor is the next row of `obs`. That may have T + 1 rows, as in
                Minari. With T rows, as in D4RL, the last step has no successor, and with either, nor has a
                step whose next row begins another episode. Such a step is left out, unless it terminated:
                then its `next_obs` is its `obs`.
            **extras: An array for each of `extra_fields`. A prioritized buffer also takes `priorities`.

        Example:
            >>> buffer = ReplayBuffer(1000, ((), "int64"), ((), "int64"))
            >>> buffer.extend([5, 6, 7], [0, 1], [0.0, 1.0], None, [False, True], [False, False])
            >>> buffer.rows().next_obs.tolist()
            [6, 7]
        """
        self._extend_to(
            _EVERY_ENV, obs, actions, rewards, next_obs, terminated, truncated, valid=valid, **extras
        )

    def _extend_to(
        self,
        env: int,
        /,
        obs: Any,
        actions: Any,
        rewards: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any,
        *,
        valid: Any = None,
        **extras: Any,
    ) -> None:
        flatten = self._settings["observation_space"].flatten
        obs, next_obs = flatten("obs", obs), None if next_obs is None else flatten("next_obs", next_obs)
        rest = (*self._settings["action_space"].flatten("actions", actions), rewards, terminated, truncated)
        self._trajectory_writer.extend(env, obs, next_obs, rest, extras, valid)

    def _refuse_stacks_of_stacks(self) -> None:
        """The shape cannot tell a stack of three grey frames from one in colour, but the steps can."""
        with self._locked():
            count, size = min(len(self), _EVIDENCE), len(self)
            arrays = self._ring.take_rows(np.arange(count) * size // max(count, 1))
        fields = self._settings["observation_space"].fields("obs")
        changes, moves_on = np.zeros(count, bool), np.ones(count, bool)
        for next_obs in arrays[len(fields) : 2 * len(fields)]:
            before, after, axes = next_obs[:, -2], next_obs[:, -1], tuple(range(1, next_obs.ndim - 1))
            changes |= (before != after).any(axes)
            moves_on &= (before[:, 1:] == after[:, :-1]).all(axes)
        if (changes & moves_on).sum() > 0.75 * changes.sum():
            shape = max((field.shape for field in fields), key=len)
            raise ValueError(
                f"frame_stack={shape[0]} expects single frames, got observations of shape {shape} that are "
                "stacks already. Make the buffer with stacked=True, or stacked=False to stack them again."
            )
        self._may_hold_stacks = count < _EVIDENCE and not changes.any()

    def _take(self, indices: Any) -> Any:
        if self._may_hold_stacks:
            self._refuse_stacks_of_stacks()
        with self._locked():
            arrays = self._ring.take() if indices is _ALL else self._ring.take_rows(indices)
            return self._assemble(self._completed(arrays, indices))

    def _completed(self, arrays: list[NDArray[Any]], indices: Any) -> list[NDArray[Any]]:
        """The arrays of a batch, from the ring's for these rows."""
        return arrays

    def _arrays_of(self, out: Any) -> list[Any]:
        """The inverse of `_assemble`."""
        self._check_out(out)
        obs, actions, rewards, next_obs, *rest = out
        space = self._settings["observation_space"]
        arrays = [*space.flatten("out.obs", obs), *space.flatten("out.next_obs", next_obs)]
        return [*arrays, *self._settings["action_space"].flatten("out.actions", actions), rewards, *rest]

    def _assemble(self, arrays: list[NDArray[Any]]) -> Any:
        """A batch, from its arrays in the ring's order."""
        space, actions = self._settings["observation_space"], self._settings["action_space"]
        if self._device is not None:
            arrays = self._to_device(arrays)
        if type(space) is Leaf is type(actions):
            arrays.insert(3, arrays.pop(1))
            return tuple.__new__(self._batch, arrays)
        leaves = iter(arrays)
        obs, next_obs = space.assemble(leaves), space.assemble(leaves)
        return tuple.__new__(self._batch, (obs, actions.assemble(leaves), next(leaves), next_obs, *leaves))

    def _sample(self, batch_size: int, replace: bool, out: Any, beta: float) -> Any:
        if self._may_hold_stacks:
            self._refuse_stacks_of_stacks()
        into = allocator(self._device) if out is None else self._arrays_of(out)
        arrays = self._row_sampler.sample(as_int("batch_size", batch_size, 1), replace, into, beta)
        return self._assemble(arrays) if out is None else out

    def _state(self) -> State:
        fixed = {name: self._settings[name] for name in _MUST_MATCH if name in self._settings}
        return fixed | replay_state(self._step_writer)

    def _restore(self, reader: StateReader) -> None:
        for name in _MUST_MATCH:
            if name in self._settings:
                reader.expect(name, self._settings[name])
        restore_replay(self._step_writer, reader)


class _UniformReplay(_Replay[ExtraName]):
    @overload
    def rows(self: _UniformReplay[str]) -> Any: ...
    @overload
    def rows(self) -> ReplayBatch: ...
    def rows(self) -> Any:
        """A copy of every stored transition, oldest first, as the same named tuple as a sample."""
        return self._take(_ALL)

    @overload
    def take(self: _UniformReplay[str], indices: Any) -> Any: ...
    @overload
    def take(self, indices: Any) -> ReplayBatch: ...
    def take(self, indices: Any) -> Any:
        """These entries of `rows()`, without a copy of the others: for a sampler of your own.

        Args:
            indices: Integers of any shape, which leads that of each field. 0 is the oldest transition and -1
                the newest.

        Example:
            >>> buffer = ReplayBuffer(2, ((), "int64"), ((), "int64"))
            >>> for step in range(3):
            ...     buffer.add(step, 0, 0.0, step + 1, False, False)
            >>> buffer.take([-1, 0]).obs.tolist()
            [2, 1]
        """
        return self._take(indices)


class ReplayBuffer(_UniformReplay[ExtraName], PersistentBuffer):
    """Transitions, sampled uniformly. The options combine freely.

    Args:
        capacity: The most transitions to keep, of all environments together.
        observation_space: Of one environment: a Gymnasium space, a `(shape, dtype)` pair or a dict of those.
        action_space: Likewise.
        num_envs: With it, each argument of `add` has a leading axis of this length.
        n_step: A transition spans this many steps; fewer at the end of an episode, and for the newest ones
            until their later steps arrive.
        gamma: The discount, in [0, 1].
        share_observations: Keep an observation once, not as one step's `next_obs` and again as the next
            step's `obs`. Batches are the same either way.
        frame_stack: `add` takes single frames, and batches show the last this many along a new second axis,
            oldest first. A stack is padded with the episode's first frame. Implies sharing.
        stacked: With `frame_stack`, the space and what `add` takes are whole stacks, as from Gymnasium's
            `FrameStackObservation`, and batches show them as they came. Each frame is still kept once.
            With None they are single frames, and the first batch is refused if they turn out to be stacks.
        reward_shape: Of one environment's reward, for several agents or objectives. Flags have no such axes.
        extra_fields: `{name: (shape, dtype)}` of further values for `add` to take and batches to have.
            A transition has those of its first step, or of its last if the name starts with `next_`.
        autoreset: The vector environment's mode, a `gymnasium.vector.AutoresetMode` or its value. Under
            "NextStep" the buffer leaves out the reset step after each episode; under "SameStep" and
            "Disabled" every step is real. With None, `add` without `valid` refuses what looks like
            a reset step.
        path: Keep the transitions in this folder, where they may exceed memory and outlast the process. A
            buffer that is already there is opened. Several processes may add and sample at once, unless rows
            are linked by `n_step`, shared observations or priorities.
        device: Return tensors on this torch device instead of arrays.
        seed: For sampling.

    Example:
        >>> buffer = ReplayBuffer(1000, ((2,), "float32"), ((), "int64"), gamma=0.5)
        >>> buffer.add([0, 0], 1, 2.0, [0, 1], False, False)
        >>> batch = buffer.sample(3)
        >>> batch.next_obs.shape, batch.discounts.tolist()
        ((3, 2), [0.5, 0.5, 0.5])
    """

    _KIND = "ReplayBuffer"

    @overload
    def sample(self: ReplayBuffer[str], batch_size: int, *, replace: bool = True, out: Any = None) -> Any: ...
    @overload
    def sample(self, batch_size: int, *, replace: bool = True, out: Any = None) -> ReplayBatch: ...
    def sample(self, batch_size: int, *, replace: bool = True, out: Any = None) -> Any:
        """A batch with `obs`, `actions`, `rewards`, `next_obs`, `terminated`, `discounts` and any extras.

        `discounts` is gamma to the power of the steps taken, whether or not `terminated`. Read a batch by
        attribute: it may gain fields.

        Args:
            batch_size: With `replace=False`, at most the number of stored transitions.
            replace: Whether a transition may be drawn more than once.
            out: An earlier batch of the same size, to be overwritten and returned.
        """
        return self._sample(batch_size, as_bool("replace", replace), out, 0)


class PrioritizedReplayBuffer(_Replay[ExtraName], PersistentBuffer):
    """Transitions, sampled in proportion to `(priority + eps) ** alpha` (Schaul et al., 2016).

    A new transition gets the highest priority so far, which starts at 1, unless `add` is given its
    `priority=`, or `extend` its `priorities=`.

    Args:
        alpha: From 0, uniform, to 1, in full proportion.
        eps: Added to each priority, so that none is 0.

    The other arguments are those of `ReplayBuffer`.

    Example:
        >>> buffer = PrioritizedReplayBuffer(1000, ((2,), "float32"), ((), "int64"))
        >>> buffer.add([0, 0], 1, 2.0, [0, 1], False, False)
        >>> batch = buffer.sample(2)
        >>> buffer.update_priorities(batch.keys, [0.3, 0.3])
        2
    """

    _KIND = "PrioritizedReplayBuffer"
    _row_sampler: PrioritizedSampler

    def __init__(
        self,
        capacity: int,
        observation_space: Any,
        action_space: Any,
        *,
        num_envs: int | None = None,
        n_step: int = 1,
        gamma: float = 0.99,
        share_observations: bool = False,
        frame_stack: int = 1,
        stacked: bool | None = None,
        reward_shape: int | tuple[int, ...] = (),
        extra_fields: Mapping[ExtraName, Any] | None = None,
        autoreset: str | Enum | None = None,
        path: StrPath | None = None,
        device: Any = None,
        seed: Seed = None,
        alpha: float = 0.6,
        eps: float = 1e-6,
    ) -> None:
        alpha, eps = as_real("alpha", alpha, 0, 1), as_real("eps", eps, 0, float(np.finfo(np.float32).max))
        self._own_settings = {"alpha": alpha, "eps": eps}
        super().__init__(
            capacity, observation_space, action_space, num_envs=num_envs, n_step=n_step, gamma=gamma,
            share_observations=share_observations, frame_stack=frame_stack, stacked=stacked,
            reward_shape=reward_shape, extra_fields=extra_fields, autoreset=autoreset, path=path,
            device=device, seed=seed,
        )  # fmt: skip
        self._batch = batch_type((*self._batch._fields, "weights", "keys"))

    def _build(self, files: Files | None, seed: Seed) -> None:
        super()._build(files, seed)
        sampler = PrioritizedSampler(self._ring, self._settings["alpha"], self._settings["eps"])
        self._row_sampler = self._step_writer.sampler = sampler

    def _repair(self, writing: bool) -> None:
        super()._repair(writing)
        self._row_sampler.repair()

    @overload
    def sample(
        self: PrioritizedReplayBuffer[str], batch_size: int, *, beta: float = 0.4, out: Any = None
    ) -> Any: ...
    @overload
    def sample(self, batch_size: int, *, beta: float = 0.4, out: Any = None) -> PrioritizedBatch: ...
    def sample(self, batch_size: int, *, beta: float = 0.4, out: Any = None) -> Any:
        """A batch as from `ReplayBuffer`, and also `weights` and `keys`.

        Sampling is stratified: one transition from each of `batch_size` equal shares of the total weight.
        `weights` are the importance weights, `probability ** -beta`, divided by the largest in the batch.
        `keys` are for `update_priorities`.
        """
        return self._sample(batch_size, True, out, as_real("beta", beta, 0, 1))

    @overload
    def rows(self: PrioritizedReplayBuffer[str]) -> Any: ...
    @overload
    def rows(self) -> PrioritizedBatch: ...
    def rows(self) -> Any:
        """A copy of every stored transition, oldest first, with its key and a weight of 1."""
        return self._take(_ALL)

    @overload
    def take(self: PrioritizedReplayBuffer[str], indices: Any) -> Any: ...
    @overload
    def take(self, indices: Any) -> PrioritizedBatch: ...
    def take(self, indices: Any) -> Any:
        """These entries of `rows()`, as in `ReplayBuffer`."""
        return self._take(indices)

    def _completed(self, arrays: list[NDArray[Any]], indices: Any) -> list[NDArray[Any]]:
        ring = self._ring
        ages = np.arange(ring.size) if indices is _ALL else as_array("indices", indices).astype(np.int64)
        keys = np.asarray(ring.first_key + ring.seen + np.where(ages < 0, ages, ages - ring.size))
        return [*arrays, np.ones(keys.shape, np.float32), keys]

    def update_priorities(self, keys: Any, priorities: Any) -> int:
        """Set the priorities, such as absolute TD errors, of sampled transitions.

        A key whose transition has since been replaced is skipped. Returns how many were applied.
        """
        return self._row_sampler.update(keys, priorities)

    def _adopt(self, other: Buffer) -> None:
        with self._locked():
            avoid_used_keys(cast("PrioritizedReplayBuffer", other)._step_writer, self._ring)
            super()._adopt(other)
