"""CartPole in compiled code."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fastrl._core import cartpole
from fastrl._core.checks import as_bool, as_real
from fastrl.envs._native import NativeVectorEnv


class CartPoleVectorEnv(NativeVectorEnv):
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

    def _functions(self) -> tuple[int, int, int]:
        return cartpole.functions(self._penalised)

    def _check_options(self, options: dict[str, Any]) -> tuple[float, float] | None:
        """`low` and `high` bound the starting state of this one reset."""
        if not options:
            return None
        low = as_real('options["low"]', options.pop("low", -cartpole.START_RANGE))
        high = as_real('options["high"]', options.pop("high", cartpole.START_RANGE), low)
        super()._check_options(options)
        return low, high

    def _restart(self, indices: NDArray[np.intp], settings: tuple[float, float] | None) -> None:
        if settings is None:
            super()._restart(indices, settings)
            return
        self._elapsed[indices], self._over[indices] = 0, False
        for index in indices.tolist():
            self._state[index] = self._generators[index].uniform(*settings, 4)
