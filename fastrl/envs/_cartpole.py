"""CartPole in compiled code."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fastrl._core.checks import as_bool, as_real
from fastrl._core.envs import cartpole
from fastrl.envs._array import ArrayVectorEnv

_FARTHEST = 1e300  # of a start, so that the width of its range is finite
_COLUMNS = {name: column for column, name in enumerate(cartpole.PHYSICS)}


class CartPoleVectorEnv(ArrayVectorEnv):
    """For the same seeds and actions, gives what a `SyncVectorEnv` of Gymnasium's CartPoles gives."""

    _physics: NDArray[np.float64] | None = None  # a row of `PHYSICS` for each, once `set_attr` changes one

    def __init__(
        self,
        num_envs: int,
        *,
        max_episode_steps: int | None,
        sutton_barto_reward: bool = False,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self._penalised = as_bool("sutton_barto_reward", sutton_barto_reward)
        position, angle = cartpole.PHYSICS["x_threshold"], cartpole.PHYSICS["theta_threshold_radians"]
        edge = np.array([2 * position, np.inf, 2 * angle, np.inf], np.float32)
        super().__init__(
            num_envs, spaces.Box(-edge, edge), spaces.Discrete(2), 4, max_episode_steps, autoreset_mode
        )

    def _make_dynamics(self) -> cartpole.CartPole:
        return cartpole.CartPole(self._state, self._generators, self._penalised, self._physics)

    def _get_member(self, index: int, name: str) -> Any:
        if name in _COLUMNS:
            return (
                cartpole.PHYSICS[name] if self._physics is None else self._physics.item(index, _COLUMNS[name])
            )
        return "euler" if name == "kinematics_integrator" else super()._get_member(index, name)

    def _set_member(self, index: int, name: str, value: object) -> None:
        if name not in _COLUMNS:
            super()._set_member(index, name, value)
            return
        number = math.inf if isinstance(value, float) and value == math.inf else as_real(name, value)
        if self._physics is None:
            self._physics = np.tile(list(cartpole.PHYSICS.values()), (self.num_envs, 1))
            self.__setstate__(self.__getstate__())  # carry on with dynamics that read those rows
        self._physics[index, _COLUMNS[name]] = number

    def _reset_options(self, options: dict[str, Any]) -> NDArray[np.float64]:
        """`low` and `high` bound the initial state of this one reset."""
        low = as_real('options["low"]', options.pop("low", -cartpole.START_RANGE), -_FARTHEST, _FARTHEST)
        high = as_real('options["high"]', options.pop("high", cartpole.START_RANGE), low, _FARTHEST)
        if options:
            super()._reset_options(options)
        return np.array([low, high])
