"""A rollout of one environment with continuous actions, with writable views of its arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.ring import Ring
from fastrl._core.buffers.single_rollouts import FIELDS, UNSET, SingleRolloutFront
from fastrl._core.checks import as_bool, as_flags, as_floats, as_int, as_real, check_shape
from fastrl._core.memory import check_fits
from fastrl.buffers.base import Seed
from fastrl.buffers.rollout_base import Rollout, compute_advantages

REAL = np.dtype(np.float32)


def _view(field: str) -> Any:
    """A writable view of a field. Assigning to the attribute copies into it."""

    def get(buffer: "RolloutBuffer") -> NDArray[np.float32]:
        return buffer._ring.columns[field]

    def set(buffer: "RolloutBuffer", value: Any) -> None:
        values = as_floats(field, value, REAL)
        check_shape(field, values, get(buffer).shape)
        get(buffer)[...] = values

    return property(get, set)


def _unit_setting(name: str) -> Any:
    def set(buffer: "RolloutBuffer", value: float) -> None:
        buffer._settings[name] = as_real(name, value, 0, 1)

    return property(lambda buffer: buffer._settings[name], set)


class RolloutBuffer(SingleRolloutFront, Rollout):
    """`steps_per_update` steps of one environment, returned as float32 tensors on `device`.

    The scalars in a batch are columns of shape (B, 1); mixing one with a (B,) tensor broadcasts to (B, B).
    `VectorRolloutBuffer` has (B,), and keeps integer actions exact.

    `states`, `actions_unbounded`, `log_probs`, `rewards`, `dones`, `values`, `returns`, `advantages` and
    `raw_advantages` are writable views of shape (steps_per_update, width), filled up to `ptr`. You may fill
    `returns` and `advantages` yourself, in place of `compute_returns_and_advantages`.

    Without `seed`, one is drawn from NumPy's global generator.

    Example:
        >>> buffer = RolloutBuffer(2, 1, 128, 0.9, 0.8, "cpu")
        >>> buffer.add([0, 0], [0.3], log_prob=-0.9, reward=1.0, done=False, value=0.5)
        >>> buffer.compute_returns_and_advantages(last_value=2.0)
        >>> for states, actions, log_probs, returns, advantages in buffer.get_batches(64):
        ...     print(returns)
        tensor([[2.8000]])
    """

    _KIND = "RolloutBuffer"
    _CAPACITY = "steps_per_update"
    _DERIVED = ("_named_device",)

    states = _view("state")
    actions_unbounded = _view("action_unbounded")
    log_probs = _view("log_prob")
    rewards = _view("reward")
    dones = _view("done")
    values = _view("value")
    returns = _view("returns")
    advantages = _view("advantages")
    raw_advantages = _view("_raw_advantages")
    gamma = _unit_setting("gamma")
    gae_lambda = _unit_setting("gae_lambda")

    def __init__(
        self,
        state_dim: int,
        action_dim: int,
        steps_per_update: int,
        gamma: float,
        gae_lambda: float,
        device: Any,
        *,
        seed: Seed = None,
    ) -> None:
        state_dim, action_dim = as_int("state_dim", state_dim, 1), as_int("action_dim", action_dim, 1)
        steps = as_int("steps_per_update", steps_per_update, 1)
        self._settings = {"state_dim": state_dim, "action_dim": action_dim, "steps_per_update": steps}
        self.gamma, self.gae_lambda, self.device = gamma, gae_lambda, device
        check_fits(
            f"A row of state_dim {state_dim} and action_dim {action_dim}", 4 * (state_dim + action_dim)
        )
        vectors = {"state": state_dim, "action_unbounded": action_dim}
        fields = [*[Field(name, (n,), REAL, squeeze=True) for name, n in vectors.items()], *FIELDS]
        stream = int(np.random.randint(2**62, dtype=np.int64)) if seed is None else seed
        self._ring = Ring(fields, steps, seed=stream, what=f"steps_per_update {steps}")
        self._ring.seeded = seed is not None

    def __bool__(self) -> bool:
        """True even when empty, like the original, which has no length."""
        return True

    @property
    def _estimated(self) -> bool:
        last = self.ptr - 1
        written = (view[last].tobytes() != UNSET.tobytes() for view in (self.returns, self.advantages))
        return super()._estimated or (last >= 0 and self._estimated_rows >= 0 and any(written))

    def _column(self, name: str) -> NDArray[Any]:
        """A scalar is stored as a vector of one, which makes the axis N."""
        return self._ring.columns[name][: self.ptr]

    @property
    def steps(self) -> int:
        return self._ring.capacity

    @property
    def ptr(self) -> int:
        """The number of steps stored. Lower it to drop steps, or raise it over rows that you wrote."""
        return self._ring.size

    @ptr.setter
    def ptr(self, steps: int) -> None:
        steps = as_int("ptr", steps, 0, self.steps)
        with self._locked():
            self._ring.columns["truncated"][self.ptr : steps] = False
            self._estimated_rows = 0
            self._ring.set_counts(steps, steps)

    @property
    def full(self) -> bool:
        """Whether `ptr` has reached `steps`. Setting it to False empties a full buffer."""
        return self.ptr == self.steps

    @full.setter
    def full(self, full: bool) -> None:
        if as_bool("full", full) and not self.full:
            raise ValueError(f"full must be False with {self.ptr} of {self.steps} steps, got True.")
        if self.full and not full:
            self.ptr = 0

    @property
    def device(self) -> Any:
        """As it was given."""
        return self._named_device

    @device.setter
    def device(self, device: Any) -> None:
        self._set_device("cpu" if device is None else device, ())
        self._named_device = device

    def compute_returns_and_advantages(self, last_value: Any) -> None:
        """Fill `returns`, `raw_advantages` and, normalised unless there is only one step, `advantages`.

        Args:
            last_value: The value of the state after the last step; unused if that step ended an episode.
        """
        last_values = as_floats("last_value", last_value, REAL).reshape(-1)
        check_shape("last_value", last_values, (1,))
        with self._locked():
            dones = as_flags("dones", self._column("done"))
            compute_advantages(self, dones, None, last_values, self.gamma, self.gae_lambda, normalize=True)

    def get_batches(self, batch_size: int) -> Iterator[tuple[Any, ...]]:
        """One shuffled epoch of `(states, actions_unbounded, log_probs, returns, advantages)`."""
        return self._epoch(batch_size, None, "compute_returns_and_advantages")
