"""What the rollout buffers share: a ring that never wraps, its advantages and its epochs."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.samplers import shuffled
from fastrl._core.checks import as_bool, as_int, refuse_values
from fastrl._core.tensors import split_tensors
from fastrl.buffers.base import Buffer
from fastrl.buffers.state import State, StateReader, restore_ring, ring_state
from fastrl.returns import gae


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
        """The stored values of a field, as a (T, N, ...) view."""
        column, envs = self._ring.columns[name][: self._ring.size], self._settings["num_envs"]
        return column.reshape(len(column) // envs, envs, *column.shape[1:])

    def _check_estimated(self, first: str) -> None:
        if not self._estimated:
            raise ValueError(f"Call {first}() after the last add() and before asking for batches.")

    def _shuffled(self, valid: str | None) -> list[NDArray[Any]]:
        """The fields of a batch, for every row or for those that have the flag `valid`."""
        return shuffled(self._ring, "reward", valid)

    def _epoch(self, batch_size: int, valid: str | None, first: str) -> Iterator[tuple[Any, ...]]:
        """Every valid row, shuffled, gathered once and sliced into minibatches."""
        batch_size = as_int("batch_size", batch_size, 1)
        with self._locked():
            self._check_estimated(first)
            arrays = self._shuffled(valid)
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
    **replaced: NDArray[Any],
) -> None:
    """Fill the columns of returns and advantages by GAE. `terminated` and `valid` are (T, N).

    `replaced` may have a new `reward` and `value`, which are stored unless the call is refused.
    """
    if buffer._ring.size == 0:
        raise ValueError("Cannot compute advantages of an empty buffer.")
    rewards = replaced["reward"] if "reward" in replaced else buffer._column("reward")
    values = replaced["value"] if "value" in replaced else buffer._column("value")
    if valid is not None:  # an autoreset step has advantage 0 and passes on only its state's value
        rewards, terminated = np.where(valid.T, rewards.T, values.T).T, terminated | ~valid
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
    for name, column in replaced.items():
        buffer._column(name)[...] = column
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
