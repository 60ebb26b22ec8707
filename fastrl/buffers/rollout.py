"""Rollout buffers for on-policy learning: fill, compute advantages, iterate over minibatches, clear."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from math import prod
from typing import Any, Generic, overload

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.rollouts import RolloutFront, RolloutWriter
from fastrl._core.checks import (
    as_array,
    as_bool,
    as_floats,
    as_int,
    as_real,
    check_shape,
    refuse_values,
    seed_words,
)
from fastrl._spaces import Leaf, as_named_leaves, as_shape, as_space, named_fields
from fastrl.buffers.base import Seed, as_autoreset
from fastrl.buffers.batch import ExtraName, RolloutBatch, RolloutSteps, batch_type
from fastrl.buffers.rollout_base import Rollout, compute_advantages
from fastrl.buffers.state import State, StateReader, restore_episode_ends

_STANDARD = RolloutBatch._fields
_FLAGS = ("terminated", "truncated", "valid")
_ARGUMENTS = ("action", "reward", "terminated", "truncated", "value", "log_prob", "final_value", "valid")


class VectorRolloutBuffer(RolloutFront, Rollout, Generic[ExtraName]):
    """`steps` steps of `num_envs` environments, for PPO and A2C. `len()` counts steps times environments.

    Args:
        steps: How many times `add` can be called before `clear`.
        num_envs: The leading axis of each argument of `add`.
        observation_space: Of one environment: a Gymnasium space, a `(shape, dtype)` pair or a dict of those.
        action_space: Likewise. Actions outside a Box are stored as they are.
        gamma: The discount, in [0, 1].
        lam: GAE's trace decay, in [0, 1].
        reward_shape: Of one environment's reward, for several agents or objectives. Values, returns and
            advantages then have it too, and flags do not.
        extra_fields: `{name: (shape, dtype)}` of further values for `add` to take and batches to have.
        autoreset: The vector environment's mode, a `gymnasium.vector.AutoresetMode` or its value. Under
            "NextStep" the buffer leaves out the reset step after each episode; under "SameStep" and
            "Disabled" every step is real. With None, `add` without `valid` refuses what looks like
            a reset step.
        device: Return tensors on this torch device instead of arrays.
        seed: For shuffling.

    Example:
        >>> buffer = VectorRolloutBuffer(1, 1, ((2,), "float32"), ((), "int64"), gamma=0.5)
        >>> buffer.add([[0, 0]], [1], [1.0], [False], [False], value=[0.5], log_prob=[-0.7])
        >>> buffer.finish(last_values=[4.0])
        >>> [batch.returns.tolist() for batch in buffer.batches(64)]
        [[3.0]]
    """

    _KIND = "VectorRolloutBuffer"
    _CAPACITY = "steps"
    _CONTENTS = (*Rollout._CONTENTS, "_step_writer", "_first")
    _DERIVED = ("_batch",)

    def __init__(
        self,
        steps: int,
        num_envs: int,
        observation_space: Any,
        action_space: Any,
        *,
        gamma: float = 0.99,
        lam: float = 0.95,
        reward_shape: int | tuple[int, ...] = (),
        extra_fields: Mapping[ExtraName, Any] | None = None,
        autoreset: str | Enum | None = None,
        device: Any = None,
        seed: Seed = None,
    ) -> None:
        steps, num_envs = as_int("steps", steps, 1), as_int("num_envs", num_envs, 1)
        obs, action = as_space("observation_space", observation_space), as_space("action_space", action_space)
        extra_fields = {} if extra_fields is None else extra_fields
        extras = as_named_leaves("extra_fields", extra_fields, _STANDARD + _ARGUMENTS)
        self._settings = {
            "steps": steps,
            "num_envs": num_envs,
            "observation_space": obs,
            "action_space": action,
            "gamma": as_real("gamma", gamma, 0, 1),
            "lam": as_real("lam", lam, 0, 1),
            "reward_shape": as_shape("reward_shape", reward_shape),
            "extra_fields": extras,
            "autoreset": as_autoreset(autoreset),
        }
        leaves, actions, more = obs.fields("obs"), action.fields("action"), named_fields(extras)
        self._set_device(device, [*leaves, *actions, *more])
        self._step_writer = RolloutWriter(
            steps,
            num_envs,
            leaves,
            actions,
            more,
            flatten_obs=None if isinstance(obs, Leaf) else obs.flatten,
            flatten_action=None if isinstance(action, Leaf) else action.flatten,
            reward_shape=self._settings["reward_shape"],
            autoreset=self._settings["autoreset"],
            seed=seed,
        )
        self._ring = self._step_writer.ring
        self._batch = batch_type((*_STANDARD, *extras.parts))
        self._first = np.ones(num_envs, np.bool_)  # whether step 0 follows no open episode

    @property
    def raw_advantages(self) -> NDArray[np.float32]:
        """A (T, N, ...) copy of the advantages that `finish` found, not normalised; 0 where not valid."""
        with self._locked():
            if not self._estimated:
                raise ValueError("Call finish() after the last add() and before reading raw_advantages.")
            return self._column("_raw_advantages").copy()

    def clear(self) -> None:
        """Empty the buffer for the next rollout, which goes on with the open episodes."""
        with self._locked():
            if self._ring.size:
                terminated, truncated, valid = (self._column(name)[-1] for name in _FLAGS)
                self._first = terminated | truncated | ~valid
            super().clear()

    def finish(
        self, last_values: Any, *, rewards: Any = None, values: Any = None, normalize: bool = True
    ) -> None:
        """Compute returns and advantages of the steps so far, by `gae`.

        Args:
            last_values: (N,) or (1, N) values of the observations after the last step; unused after an
                episode's end.
            rewards: (T, N), to replace the stored ones first, as when an intrinsic reward has been added.
            values: (T, N), likewise, as when the critic has seen the whole rollout in one pass.
            normalize: Give the valid advantages mean 0 and standard deviation 1, unless there is only one.
        """
        normalize = as_bool("normalize", normalize)
        gamma, lam = self._settings["gamma"], self._settings["lam"]
        last_values = as_array("last_values", last_values)
        if last_values.shape == (1, self._settings["num_envs"], *self._settings["reward_shape"]):
            last_values = last_values[0]
        with self._locked():
            terminated, valid = self._column("terminated"), self._column("valid")
            given = {"reward": rewards, "value": values}
            replaced = {name: self._replacement(name, new) for name, new in given.items() if new is not None}
            compute_advantages(self, terminated, valid, last_values, gamma, lam, normalize, **replaced)

    def _replacement(self, column: str, value: Any) -> NDArray[np.float32]:
        name, stored = f"{column}s", self._column(column)
        array = as_floats(name, value, stored.dtype)
        check_shape(name, array, stored.shape)
        refuse_values(name, array, (~np.isfinite(array).T & self._column("valid").T).T, "finite numbers")
        return array

    @overload
    def batches(self: VectorRolloutBuffer[str], batch_size: int) -> Iterator[Any]: ...
    @overload
    def batches(self, batch_size: int) -> Iterator[RolloutBatch]: ...
    def batches(self, batch_size: int) -> Iterator[Any]:
        """One epoch: each valid step once, in a new random order. The last batch may be smaller.

        A batch has `obs`, `actions`, `log_probs`, `values`, `returns`, `advantages` and the extra fields,
        with the four scalars of shape (B,), or (B, *reward_shape). Read it by attribute: it may gain fields.
        """
        space, actions, batch = (
            self._settings["observation_space"],
            self._settings["action_space"],
            self._batch,
        )
        epoch = self._epoch(batch_size, "valid", "finish")
        if isinstance(space, Leaf) and isinstance(actions, Leaf):
            return map(partial(tuple.__new__, batch), epoch)
        return (batch(space.assemble(rest), actions.assemble(rest), *rest) for rest in map(iter, epoch))

    @overload
    def rows(self: VectorRolloutBuffer[str]) -> Any: ...
    @overload
    def rows(self) -> RolloutSteps: ...
    def rows(self) -> Any:
        """A copy of the steps so far, in order, with each field (T, N, ...).

        It has the fields of a batch, whose `returns` and `advantages` are 0 until `finish`, and `rewards`,
        `terminated`, `truncated` and these:

        - `first`: the step began an episode.
        - `valid`: false for a reset step, which is no transition and is in none of the `batches`.
        - `envs`: the index of the step's environment.

        Example:
            >>> buffer = VectorRolloutBuffer(8, 2, ((), "float32"), ((), "int64"), gamma=0.5)
            >>> buffer.add([3, 4], [0, 1], [1, 1], [True, True], [False, False], [0, 0], [0, 0])
            >>> rows = buffer.rows()
            >>> buffer.finish([0, 0], rewards=rows.rewards + 10 * rows.obs)
            >>> buffer.rows().returns.tolist()
            [[31.0, 41.0]]
        """
        with self._locked():
            return self._steps(np.arange(self._settings["num_envs"]))

    @overload
    def sequences(self: VectorRolloutBuffer[str], envs_per_batch: int) -> Iterator[Any]: ...
    @overload
    def sequences(self, envs_per_batch: int) -> Iterator[RolloutSteps]: ...
    def sequences(self, envs_per_batch: int) -> Iterator[Any]:
        """One epoch for a recurrent policy: each environment's steps once, in a new random order of them.

        A batch is as from `rows`, with each field (T, envs_per_batch, ...); the last may have fewer. Start
        from the states that the environments `batch.envs[0]` had before the rollout, reset a state before
        each step that is `first`, and count only the `valid` steps in the loss.

        Example:
            >>> buffer = VectorRolloutBuffer(8, 3, ((), "float32"), ((), "int64"))
            >>> buffer.add([5, 6, 7], [0] * 3, [1] * 3, [False] * 3, [False] * 3, [0] * 3, [0] * 3)
            >>> buffer.finish([0] * 3)
            >>> [batch.obs.shape for batch in buffer.sequences(2)]
            [(1, 2), (1, 1)]
        """
        size, count = as_int("envs_per_batch", envs_per_batch, 1), self._settings["num_envs"]
        with self._locked():
            self._check_estimated("finish")
            rng = np.random.default_rng(self._ring.rng_words)
            order = rng.permutation(count)
            batches = [self._steps(order[start : start + size]) for start in range(0, count, size)]
            self._ring.rng_words = seed_words(rng)
        return iter(batches)

    def _steps(self, envs: NDArray[Any]) -> Any:
        """Every step of these environments. An extra field hides a standard one of its name."""
        ring, settings = self._ring, self._settings
        slots = np.arange(0, ring.size, settings["num_envs"])[:, None] + envs
        taken = self._with_given_log_probs(ring.take(slots.ravel(), "final_value"))
        *arrays, rewards, terminated, truncated, valid = (a.reshape(slots.shape + a.shape[1:]) for a in taken)
        if not self._estimated:
            at = ring.layout.names.index("returns")
            arrays[at][...] = arrays[at + 1][...] = 0
        first = np.concatenate([self._first[None, envs], terminated | truncated | ~valid])[:-1] & valid
        more = [rewards, terminated, truncated, first, valid, slots % settings["num_envs"]]
        rest = iter(self._to_device(arrays))
        batch = [settings["observation_space"].assemble(rest), settings["action_space"].assemble(rest), *rest]
        fields = dict(zip(RolloutSteps._fields, batch[: len(_STANDARD)] + self._to_device(more), strict=True))
        fields.update(zip(self._batch._fields, batch, strict=True))
        return batch_type(tuple(fields))(*fields.values())

    def _shuffled(self, valid: str | None) -> list[NDArray[Any]]:
        return self._with_given_log_probs(super()._shuffled(valid))

    def _with_given_log_probs(self, arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
        if self._step_writer.joint_log_probs:
            at = self._ring.layout.names.index("log_prob")
            arrays[at] = arrays[at].reshape(-1, prod(self._settings["reward_shape"]))[:, 0].copy()
        return arrays

    def _state(self) -> State:
        writer = self._step_writer
        more = {"episode_ends": writer.episode_ends, "first": self._first}
        return super()._state() | more | {"joint_log_probs": writer.joint_log_probs}

    def _restore(self, reader: StateReader) -> None:
        super()._restore(reader)
        restore_episode_ends(self._step_writer.episode_ends, reader)
        if "first" in reader:  # which version 1 lacks, like the next
            self._first = reader.integers("first", self._first.shape) != 0
            joint = reader.get("joint_log_probs")
            self._step_writer.joint_log_probs = as_bool("state['joint_log_probs']", joint)
