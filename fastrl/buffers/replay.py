"""Replay buffers for off-policy learning."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any, Generic, cast, overload

import numpy as np

from fastrl._core.buffers.priorities import PrioritizedSampler
from fastrl._core.buffers.samplers import Sampler
from fastrl._core.buffers.transitions import ReplayFront, TransitionWriter
from fastrl._core.checks import as_bool, as_int, as_real, describe
from fastrl._spaces import Leaf, as_leaf, as_named_leaves, as_space, named_fields
from fastrl.buffers.base import Buffer, Seed, as_autoreset
from fastrl.buffers.batch import ExtraName, PrioritizedBatch, ReplayBatch, batch_type
from fastrl.buffers.replay_state import avoid_used_keys, replay_state, restore_replay
from fastrl.buffers.state import State, StateReader

MAX_N_STEP = MAX_FRAME_STACK = 10_000
_STANDARD = ReplayBatch._fields
_RESERVED = (*_STANDARD, "action", "reward", "truncated", "valid", "weights", "keys")
_MUST_MATCH = ("num_envs", "n_step", "gamma", "frame_stack", "alpha")


class _Replay(ReplayFront, Buffer, Generic[ExtraName]):
    """A writer of transitions, its ring and a sampler."""

    _CONTENTS = ("_step_writer", "_ring", "_row_sampler")
    _DERIVED = ("_batch",)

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
        extra_fields: Mapping[ExtraName, Any] | None = None,
        autoreset: str | Enum | None = None,
        device: Any = None,
        seed: Seed = None,
    ) -> None:
        extra_fields = {} if extra_fields is None else extra_fields
        self._settings = {
            "capacity": as_int("capacity", capacity, 1),
            "observation_space": as_space("observation_space", observation_space),
            "action_space": as_leaf("action_space", action_space),
            "num_envs": None if num_envs is None else as_int("num_envs", num_envs, 1),
            "n_step": as_int("n_step", n_step, 1, MAX_N_STEP),
            "gamma": as_real("gamma", gamma, 0, 1),
            "share_observations": as_bool("share_observations", share_observations),
            "frame_stack": as_int("frame_stack", frame_stack, 1, MAX_FRAME_STACK),
            "extra_fields": as_named_leaves("extra_fields", extra_fields, _RESERVED),
            "autoreset": as_autoreset(autoreset),
        }
        settings = self._settings
        space = settings["observation_space"]
        self._step_writer = TransitionWriter(
            settings["capacity"],
            space.fields("obs"),
            space.fields("next_obs"),
            settings["action_space"].field("action"),
            named_fields(settings["extra_fields"]),
            flatten=None if isinstance(space, Leaf) else space.flatten,
            num_envs=settings["num_envs"],
            n_step=settings["n_step"],
            gamma=settings["gamma"],
            shared=settings["share_observations"] or settings["frame_stack"] > 1,
            stack=settings["frame_stack"],
            autoreset=settings["autoreset"],
            seed=seed,
        )
        self._ring = self._step_writer.ring
        self._row_sampler = Sampler(self._ring)
        self._set_device(device, self._ring.batch_layout.fields)
        self._batch = batch_type((*_STANDARD, *settings["extra_fields"].parts))

    @property
    def capacity(self) -> int:
        return self._ring.capacity

    def clear(self) -> None:
        """Remove every row and end the open episodes. The random stream is not reset, nor a key reused."""
        empty = self._from_settings(self._settings)
        with self._locked():
            empty._ring.rng_words, empty._ring.seeded = self._ring.rng_words, self._ring.seeded
            empty._step_writer.episode_ends[...] = self._step_writer.episode_ends  # a reset step may follow
            empty._ring.first_key = self._ring.first_key + self._ring.seen
            self._adopt(empty)

    def _sample(self, batch_size: int, replace: bool, out: Any, beta: float) -> Any:
        space = self._settings["observation_space"]
        arrays = None
        if out is not None:
            if not isinstance(out, self._batch) or any(array is None for array in out):
                raise TypeError(f"out must be an earlier batch of this buffer, got {describe(out)}.")
            obs, actions, rewards, next_obs, *rest = out
            arrays = [*space.flatten("out.obs", obs), *space.flatten("out.next_obs", next_obs)]
            arrays += [actions, rewards, *rest]
        arrays = self._row_sampler.sample(as_int("batch_size", batch_size, 1), replace, arrays, beta)
        if out is not None:
            return out
        arrays = self._to_device(arrays)
        if type(space) is Leaf:
            arrays.insert(3, arrays.pop(1))
            return tuple.__new__(self._batch, arrays)
        leaves = iter(arrays)
        obs, next_obs = space.assemble(leaves), space.assemble(leaves)
        return tuple.__new__(self._batch, (obs, next(leaves), next(leaves), next_obs, *leaves))

    def _state(self) -> State:
        fixed = {name: self._settings[name] for name in _MUST_MATCH if name in self._settings}
        return fixed | replay_state(self._step_writer)

    def _restore(self, reader: StateReader) -> None:
        for name in _MUST_MATCH:
            if name in self._settings:
                reader.expect(name, self._settings[name])
        restore_replay(self._step_writer, reader)


class ReplayBuffer(_Replay[ExtraName]):
    """Transitions, sampled uniformly. The options combine freely.

    Args:
        capacity: The most transitions to keep, of all environments together.
        observation_space: Of one environment: a Gymnasium space, a `(shape, dtype)` pair or a dict of those.
        action_space: Likewise, but one array.
        num_envs: With it, each argument of `add` has a leading axis of this length.
        n_step: A transition spans this many steps; fewer at the end of an episode, and for the newest ones
            until their later steps arrive.
        gamma: The discount, in [0, 1].
        share_observations: Keep an observation once, not as one step's `next_obs` and again as the next
            step's `obs`. Batches are the same either way.
        frame_stack: `add` takes single frames, and batches show the last this many along a new second axis,
            oldest first. A stack is padded with the episode's first frame. Implies sharing.
        extra_fields: `{name: (shape, dtype)}` of further values for `add` to take and batches to have.
            A transition has those of its first step, or of its last if the name starts with `next_`.
        autoreset: The vector environment's mode, a `gymnasium.vector.AutoresetMode` or its value. Under
            "NextStep" the buffer leaves out the reset step after each episode; under "SameStep" and
            "Disabled" every step is real. With None, `add` without `valid` refuses what looks like
            a reset step.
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


class PrioritizedReplayBuffer(_Replay[ExtraName]):
    """Transitions, sampled in proportion to `(priority + eps) ** alpha` (Schaul et al., 2016).

    A new transition gets the highest priority so far, which starts at 1.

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
        extra_fields: Mapping[ExtraName, Any] | None = None,
        autoreset: str | Enum | None = None,
        device: Any = None,
        seed: Seed = None,
        alpha: float = 0.6,
        eps: float = 1e-6,
    ) -> None:
        alpha, eps = as_real("alpha", alpha, 0, 1), as_real("eps", eps, 0, float(np.finfo(np.float32).max))
        super().__init__(
            capacity, observation_space, action_space, num_envs=num_envs, n_step=n_step, gamma=gamma,
            share_observations=share_observations, frame_stack=frame_stack, extra_fields=extra_fields,
            autoreset=autoreset, device=device, seed=seed,
        )  # fmt: skip
        self._settings |= {"alpha": alpha, "eps": eps, "device": self._settings.pop("device")}
        self._row_sampler = self._step_writer.sampler = PrioritizedSampler(self._ring, alpha, eps)
        self._batch = batch_type((*self._batch._fields, "weights", "keys"))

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

    def update_priorities(self, keys: Any, priorities: Any) -> int:
        """Set the priorities, such as absolute TD errors, of sampled transitions.

        A key whose transition has since been replaced is skipped. Returns how many were applied.
        """
        return self._row_sampler.update(keys, priorities)

    def _adopt(self, other: Buffer) -> None:
        with self._locked():
            avoid_used_keys(cast("PrioritizedReplayBuffer", other)._step_writer, self._ring)
            super()._adopt(other)
