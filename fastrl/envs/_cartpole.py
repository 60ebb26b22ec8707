"""CartPole in compiled code."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fastrl._core.checks import as_bool, as_real
from fastrl._core.envs import cartpole
from fastrl.envs._array import ArrayVectorEnv

_FARTHEST = 1e300  # of a start, so that the width of its range is finite


class CartPoleVectorEnv(ArrayVectorEnv):
    """For the same seeds and actions, gives what a `SyncVectorEnv` of Gymnasium's CartPoles gives."""

    def __init__(
        self,
        num_envs: int,
        *,
        max_episode_steps: int | None,
        sutton_barto_reward: bool = False,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self._penalised = as_bool("sutton_barto_reward", sutton_barto_reward)
        edge = np.array([2 * cartpole.MAX_POSITION, np.inf, 2 * cartpole.MAX_ANGLE, np.inf], np.float32)
        super().__init__(
            num_envs, spaces.Box(-edge, edge), spaces.Discrete(2), 4, max_episode_steps, autoreset_mode
        )

    def _make_dynamics(self) -> cartpole.CartPole:
        return cartpole.CartPole(self._state, self._generators, self._penalised)

    def _reset_options(self, options: dict[str, Any]) -> NDArray[np.float64]:
        """`low` and `high` bound the initial state of this one reset."""
        low = as_real('options["low"]', options.pop("low", -cartpole.START_RANGE), -_FARTHEST, _FARTHEST)
        high = as_real('options["high"]', options.pop("high", cartpole.START_RANGE), low, _FARTHEST)
        if options:
            super()._reset_options(options)
        return np.array([low, high])
