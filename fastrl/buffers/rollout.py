"""Rollout buffers for on-policy learning: fill, compute advantages, iterate over minibatches, clear."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from typing import Any, ClassVar, Generic, overload

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.rollouts import RolloutFront, RolloutWriter
from fastrl._core.buffers.samplers import shuffled
from fastrl._core.checks import as_bool, as_int, as_real, refuse_values
from fastrl._core.tensors import split_tensors
from fastrl._spaces import Leaf, as_leaf, as_named_leaves, as_space, named_fields
from fastrl.buffers.base import Buffer, Seed, as_autoreset
from fastrl.buffers.batch import ExtraName, RolloutBatch, batch_type
from fastrl.buffers.state import State, StateReader, restore_episode_ends, restore_ring, ring_state
from fastrl.returns import gae

_STANDARD = RolloutBatch._fields
_ARGUMENTS = ("action", "reward", "terminated", "truncated", "value", "log_prob", "final_value", "valid")


class Rollout(Buffer):
    """A ring that refuses to wrap. Step t of environment n lies in slot t * N + n.

    A subclass's fields are those of its batches, then reward and others. They include value, truncated,
    final_value, returns, advantages and _raw_advantages.
    """

    _CONTENTS: ClassVar[tuple[str, ...]] = ("_ring", "_estimated_rows")
    _estimated_rows = 0  # how many there were at the last estimate, which one more row makes stale

    @property
    def _estimated(self) -> bool:
        return 0 < self._estimated_rows == self._ring.size

    @property
    def full(self) -> bool:
        return self._ring.size == self._ring.capacity

    def clear(self) -> None:
        """Empty the buffer for the next rollout."""
        with self._locked():
            self._estimated_rows = 0
            self._ring.set_counts(0, 0)

    def _column(self, name: str) -> NDArray[Any]:
        """The stored values of a scalar field, as a (T, N) view."""
        return self._ring.columns[name][: self._ring.size].reshape(-1, self._settings.get("num_envs", 1))

    def _epoch(self, batch_size: int, valid: str | None, first: str) -> Iterator[tuple[Any, ...]]:
        """Every valid row, shuffled, gathered once and sliced into minibatches."""
        batch_size = as_int("batch_size", batch_size, 1)
        with self._locked():
            if not self._estimated:
                raise ValueError(f"Call {first}() after the last add() and before asking for batches.")
            arrays = shuffled(self._ring, "reward", valid)
        if self._device is not None:
            return split_tensors(arrays, batch_size, self._device)
        cuts = [slice(start, start + batch_size) for start in range(0, len(arrays[0]), batch_size)]
        return zip(*[map(array.__getitem__, cuts) for array in arrays], strict=True)

    def _state(self) -> State:
        envs = self._settings.get("num_envs", 1)
        return {"num_envs": envs, "estimated": self._estimated, **ring_state(self._ring)}

    def _restore(self, reader: StateReader) -> None:
        envs, size = self._settings.get("num_envs", 1), reader.count("size")
        reader.expect("num_envs", envs)
        reader.expect("seen", size)
        if size % envs:
            raise ValueError(f"state['size'] must be a multiple of num_envs {envs}, got {size}.")
        estimated = as_bool("state['estimated']", reader.get("estimated"))
        restore_ring(self._ring, reader, apply_rules=False)  # rows that are not valid may hold anything
        self._estimated_rows = self._ring.size if estimated else 0


def compute_advantages(
    buffer: Rollout,
    terminated: NDArray[Any],
    valid: NDArray[np.bool_] | None,
    last_values: Any,
    gamma: float,
    lam: float,
    normalize: bool,
) -> None:
    """Fill the columns of returns and advantages by GAE. `terminated` and `valid` are (T, N)."""
    if buffer._ring.size == 0:
        raise ValueError("Cannot compute advantages of an empty buffer.")
    rewards, values = buffer._column("reward"), buffer._column("value")
    if valid is not None:  # an autoreset step has advantage 0 and passes on only its state's value
        rewards, terminated = np.where(valid, rewards, values), terminated | ~valid
    raw, returns = gae(
        rewards,
        values,
        terminated,
        last_values,
        gamma=gamma,
        lam=lam,
        truncated=buffer._column("truncated"),
        final_values=buffer._column("final_value"),
    )
    if valid is not None:
        raw[~valid] = returns[~valid] = 0
    finite = np.isfinite(raw) & np.isfinite(returns)
    refuse_values("Returns", returns, ~finite, "finite numbers, as must the last values that they use")
    buffer._estimated_rows = -1  # half written, if Ctrl-C comes between the columns
    buffer._column("returns")[...] = returns
    buffer._column("_raw_advantages")[...] = raw
    buffer._column("advantages")[...] = (
        _normalized(raw, raw if valid is None else raw[valid]) if normalize else raw
    )
    buffer._estimated_rows = buffer._ring.size


def _normalized(advantages: NDArray[Any], counted: NDArray[Any]) -> NDArray[Any]:
    """In float64, where equal float32 values have an exact mean and large ones do not overflow."""
    if counted.size < 2:
        return advantages
    wide = counted.astype(np.float64)
    return (advantages.astype(np.float64) - wide.mean()) / (wide.std() + 1e-8)


class VectorRolloutBuffer(RolloutFront, Rollout, Generic[ExtraName]):
    """`steps` steps of `num_envs` environments, for PPO and A2C. `len()` counts steps times environments.

    Args:
        steps: How many times `add` can be called before `clear`.
        num_envs: The leading axis of each argument of `add`.
        observation_space: Of one environment: a Gymnasium space, a `(shape, dtype)` pair or a dict of those.
        action_space: Likewise, but one array. Actions outside a Box are stored as they are.
        gamma: The discount, in [0, 1].
        lam: GAE's trace decay, in [0, 1].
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
    _CONTENTS = (*Rollout._CONTENTS, "_step_writer")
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
        extra_fields: Mapping[ExtraName, Any] | None = None,
        autoreset: str | Enum | None = None,
        device: Any = None,
        seed: Seed = None,
    ) -> None:
        steps, num_envs = as_int("steps", steps, 1), as_int("num_envs", num_envs, 1)
        obs, action = as_space("observation_space", observation_space), as_leaf("action_space", action_space)
        extra_fields = {} if extra_fields is None else extra_fields
        extras = as_named_leaves("extra_fields", extra_fields, _STANDARD + _ARGUMENTS)
        self._settings = {
            "steps": steps,
            "num_envs": num_envs,
            "observation_space": obs,
            "action_space": action,
            "gamma": as_real("gamma", gamma, 0, 1),
            "lam": as_real("lam", lam, 0, 1),
            "extra_fields": extras,
            "autoreset": as_autoreset(autoreset),
        }
        leaves, actions, more = obs.fields("obs"), action.field("action"), named_fields(extras)
        self._set_device(device, [*leaves, actions, *more])
        flatten = None if isinstance(obs, Leaf) else obs.flatten
        self._step_writer = RolloutWriter(
            steps,
            num_envs,
            leaves,
            actions,
            more,
            flatten=flatten,
            autoreset=self._settings["autoreset"],
            seed=seed,
        )
        self._ring = self._step_writer.ring
        self._batch = batch_type((*_STANDARD, *extras.parts))

    @property
    def raw_advantages(self) -> NDArray[np.float32]:
        """A (T, N) copy of the advantages that `finish` found, not normalised; 0 where not valid."""
        with self._locked():
            if not self._estimated:
                raise ValueError("Call finish() after the last add() and before reading raw_advantages.")
            return self._column("_raw_advantages").copy()

    def finish(self, last_values: Any, *, normalize: bool = True) -> None:
        """Compute returns and advantages of the steps so far, by `gae`.

        Args:
            last_values: (N,) values of the observations after the last step; unused after an episode's end.
            normalize: Give the valid advantages mean 0 and standard deviation 1, unless there is only one.
        """
        normalize = as_bool("normalize", normalize)
        gamma, lam = self._settings["gamma"], self._settings["lam"]
        with self._locked():
            terminated, valid = self._column("terminated"), self._column("valid")
            compute_advantages(self, terminated, valid, last_values, gamma, lam, normalize)

    @overload
    def batches(self: VectorRolloutBuffer[str], batch_size: int) -> Iterator[Any]: ...
    @overload
    def batches(self, batch_size: int) -> Iterator[RolloutBatch]: ...
    def batches(self, batch_size: int) -> Iterator[Any]:
        """One epoch: each valid step once, in a new random order. The last batch may be smaller.

        A batch has `obs`, `actions`, `log_probs`, `values`, `returns`, `advantages` and the extra fields,
        with the four scalars of shape (B,). Read it by attribute: it may gain fields.
        """
        space, batch = self._settings["observation_space"], self._batch
        epoch = self._epoch(batch_size, "valid", "finish")
        if isinstance(space, Leaf):
            return map(partial(tuple.__new__, batch), epoch)
        return (batch(space.assemble(leaves), *leaves) for leaves in map(iter, epoch))

    def _state(self) -> State:
        return super()._state() | {"episode_ends": self._step_writer.episode_ends}

    def _restore(self, reader: StateReader) -> None:
        super()._restore(reader)
        restore_episode_ends(self._step_writer.episode_ends, reader)
