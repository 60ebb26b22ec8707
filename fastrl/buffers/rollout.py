"""Rollout buffers for on-policy learning: fill, estimate advantages, hand out shuffled batches, clear."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.ring import Ring
from fastrl._core.buffers.rollouts import RolloutFront
from fastrl._core.checks import as_bool, as_flags, as_floats, as_int, as_real, check_shape, refuse_values
from fastrl._core.tensors import split_tensors
from fastrl._spaces import Leaf, as_leaf, as_named_leaves, as_space, named_fields
from fastrl.buffers.base import Buffer, Seed
from fastrl.buffers.batch import batch_type
from fastrl.buffers.state import Reader, State, restore_ring, ring_state
from fastrl.returns import gae

REAL, FLAG = np.dtype(np.float32), np.dtype(np.bool_)
_STANDARD = ("obs", "actions", "log_probs", "values", "returns", "advantages")
_TAKEN = (
    *_STANDARD,
    "action",
    "reward",
    "terminated",
    "truncated",
    "value",
    "log_prob",
    "final_value",
    "valid",
)


class Rollout(Buffer):
    """A ring that refuses to wrap. Step t of environment n lies in slot t * N + n.

    A subclass's fields begin with those of its batches, and include reward, value, truncated, final_value,
    returns, advantages and _raw_advantages.
    """

    _CONTENTS = ("_ring", "_estimated_rows")
    _estimated_rows = 0  # how many there were at the last estimate, which one more row makes stale

    @property
    def _estimated(self) -> bool:
        return 0 < self._estimated_rows == self._ring.size

    @property
    def full(self) -> bool:
        return self._ring.size == self._ring.capacity

    def clear(self) -> None:
        """Forget the rollout, to collect the next."""
        with self._held():
            self._estimated_rows = 0
            self._ring.set_counts(0, 0)

    def _check_room(self) -> None:
        if self.full:
            self._refuse_more()

    def _refuse_more(self) -> None:
        steps = self._settings[self._CAPACITY]
        raise ValueError(f"The buffer is full, with {steps} steps; clear() it before adding more.")

    def _column(self, name: str) -> NDArray[Any]:
        """The stored values of a scalar field, as a (T, N) view."""
        return self._ring.views[name][: self._ring.size].reshape(-1, self._settings.get("num_envs", 1))

    def _estimate(
        self,
        terminated: NDArray[Any],
        valid: NDArray[np.bool_] | None,
        last_values: Any,
        gamma: float,
        lam: float,
        normalize: bool,
    ) -> None:
        if self._ring.size == 0:
            raise ValueError("Cannot compute advantages of an empty buffer.")
        rewards, values = self._column("reward"), self._column("value")
        if valid is not None:  # a step that is none has advantage 0 and passes on only its state's value
            rewards, terminated = np.where(valid, rewards, values), terminated | ~valid
        raw, returns = gae(
            rewards,
            values,
            terminated,
            last_values,
            gamma=gamma,
            lam=lam,
            truncated=self._column("truncated"),
            final_values=self._column("final_value"),
        )
        if valid is not None:
            raw[~valid] = returns[~valid] = 0
        finite = np.isfinite(raw) & np.isfinite(returns)
        refuse_values("Returns", returns, ~finite, "finite numbers, as must the last values that they use")
        self._estimated_rows = 0  # in case Ctrl-C comes between the columns
        self._column("returns")[...] = returns
        self._column("_raw_advantages")[...] = raw
        self._column("advantages")[...] = (
            _normalized(raw, raw if valid is None else raw[valid]) if normalize else raw
        )
        self._estimated_rows = self._ring.size

    def _epoch(self, batch_size: int, width: int, valid: str | None, first: str) -> Iterator[tuple[Any, ...]]:
        """The first `width` fields of every valid row, shuffled, gathered once and handed out in slices."""
        batch_size = as_int("batch_size", batch_size, 1)
        with self._held():
            if not self._estimated:
                raise ValueError(f"Call {first}() after the last add() and before asking for batches.")
            arrays = self._ring.shuffled(width, valid)
        if self._device is not None:
            return split_tensors(arrays, batch_size, self._device)
        cuts = [slice(start, start + batch_size) for start in range(0, len(arrays[0]), batch_size)]
        return zip(*[map(array.__getitem__, cuts) for array in arrays], strict=True)

    def _state(self) -> State:
        envs = self._settings.get("num_envs", 1)
        return {"num_envs": envs, "estimated": self._estimated, **ring_state(self._ring)}

    def _restore(self, reader: Reader) -> None:
        envs, size = self._settings.get("num_envs", 1), reader.count("size")
        reader.expect("num_envs", envs)
        reader.expect("seen", size)
        if size % envs:
            raise ValueError(f"state['size'] must be a multiple of num_envs {envs}, got {size}.")
        estimated = as_bool("state['estimated']", reader.get("estimated"))
        restore_ring(self._ring, reader, apply_rules=False)  # rows that are not valid may hold anything
        self._estimated_rows = self._ring.size if estimated else 0


def _normalized(advantages: NDArray[Any], counted: NDArray[Any]) -> NDArray[Any]:
    """In float64, where equal float32 values have an exact mean and large ones do not overflow."""
    if counted.size < 2:
        return advantages
    wide = counted.astype(np.float64)
    return (advantages.astype(np.float64) - wide.mean()) / (wide.std() + 1e-8)


def missing_final_value() -> ValueError:
    return ValueError("final_value must be the value of a truncated episode's final observation, got None.")


class VectorRolloutBuffer(RolloutFront, Rollout):
    """`steps` steps of `num_envs` environments, for PPO and A2C. `len()` counts steps times environments.

    Args:
        steps: How many times `add` can be called before `clear`.
        num_envs: The leading axis of each argument of `add`.
        observation_space: Of one environment: a Gymnasium space, a `(shape, dtype)` pair or a dict of those.
        action_space: Likewise, but one array. Actions outside a Box are stored as they are.
        gamma: The discount, in [0, 1].
        lam: GAE's trace decay, in [0, 1].
        extra_fields: `{name: (shape, dtype)}` of further values for `add` to take and batches to have.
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
        extra_fields: Mapping[str, Any] | None = None,
        device: Any = None,
        seed: Seed = None,
    ) -> None:
        steps, num_envs = as_int("steps", steps, 1), as_int("num_envs", num_envs, 1)
        obs, action = as_space("observation_space", observation_space), as_leaf("action_space", action_space)
        extras = as_named_leaves("extra_fields", {} if extra_fields is None else extra_fields, _TAKEN)
        self._settings = {
            "steps": steps,
            "num_envs": num_envs,
            "observation_space": obs,
            "action_space": action,
            "gamma": as_real("gamma", gamma, 0, 1),
            "lam": as_real("lam", lam, 0, 1),
            "extra_fields": extras,
        }
        fields = [
            *obs.fields("obs"),
            action.field("action"),
            *(Field(name, (), REAL, "finite") for name in ("log_prob", "value")),
            *(Field(name, (), REAL) for name in ("returns", "advantages")),
            *named_fields(extras),
            Field("reward", (), REAL, "finite"),
            *(Field(name, (), FLAG) for name in ("terminated", "truncated", "valid")),
            *(Field(name, (), REAL) for name in ("final_value", "_raw_advantages")),
        ]
        self._use_device(device, fields)
        self._ring = Ring(fields, steps * num_envs, seed=seed, what=f"steps {steps} by num_envs {num_envs}")
        self._batch = batch_type((*_STANDARD, *extras.parts))
        self._blanks = np.zeros(num_envs, REAL), np.ones(num_envs, FLAG)
        self._extra_names = tuple(extras.parts)
        self._flatten = None if isinstance(obs, Leaf) else obs.flatten

    @property
    def raw_advantages(self) -> NDArray[np.float32]:
        """A (T, N) copy of the advantages that `finish` found, not normalised; 0 where not valid."""
        with self._held():
            if not self._estimated:
                raise ValueError("Call finish() after the last add() and before reading raw_advantages.")
            return self._column("_raw_advantages").copy()

    def _checked_final_value(self, final_value: Any, terminated: Any, truncated: NDArray[np.bool_]) -> Any:
        """For a step of `add` that truncates an episode."""
        terminated = as_flags("terminated", terminated)
        check_shape("terminated", terminated, truncated.shape)
        needed = truncated & ~terminated
        if final_value is not None:
            final_value = as_floats("final_value", final_value, REAL)
            check_shape("final_value", final_value, truncated.shape)
            refuse_values("final_value", final_value, needed & ~np.isfinite(final_value), "finite numbers")
        elif needed.any():
            raise missing_final_value()
        return final_value

    def finish(self, last_values: Any, *, normalize: bool = True) -> None:
        """Compute returns and advantages of the steps so far, by `gae`.

        Args:
            last_values: (N,) values of the observations after the last step; unused after an episode's end.
            normalize: Give the valid advantages mean 0 and deviation 1, unless there is only one.
        """
        normalize, gamma, lam = (
            as_bool("normalize", normalize),
            self._settings["gamma"],
            self._settings["lam"],
        )
        with self._held():
            self._estimate(
                self._column("terminated"), self._column("valid"), last_values, gamma, lam, normalize
            )

    def batches(self, batch_size: int) -> Iterator[Any]:
        """One epoch: each valid step once, in a new random order. The last batch may be smaller.

        A batch has `obs`, `actions`, `log_probs`, `values`, `returns`, `advantages` and the extra fields,
        with the four scalars of shape (B,). Read it by attribute: it may gain fields.
        """
        space, batch = self._settings["observation_space"], self._batch
        epoch = self._epoch(batch_size, self._ring.layout.names.index("reward"), "valid", "finish")
        if isinstance(space, Leaf):
            return map(partial(tuple.__new__, batch), epoch)
        return (batch(space.assemble(leaves), *leaves) for leaves in map(iter, epoch))
