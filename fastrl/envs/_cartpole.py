"""CartPole in compiled code."""

import math
from typing import Any, ClassVar

from gymnasium import Space, spaces

from fastrl._core.envs import classic
from fastrl.envs._classic import ClassicVectorEnv, box


class CartPoleVectorEnv(ClassicVectorEnv):
    arguments: ClassVar = {"sutton_barto_reward": "_sutton_barto_reward"}
    _dynamics, _state_size = classic.CartPole, 4
    _choices: ClassVar = {
        "kinematics_integrator": ("euler", "semi-implicit"),
        "_sutton_barto_reward": (False, True),
    }

    def _spaces(self) -> tuple[Space[Any], Space[Any]]:
        angle = classic.CartPole.PHYSICS["theta_threshold_radians"]
        return box(4.8, math.inf, 2 * angle, math.inf), spaces.Discrete(2)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_penalised" in state:  # the first release had no other physics
            state["_first_physics"] = classic.CartPole.PHYSICS | {
                "_sutton_barto_reward": state.pop("_penalised")
            }
        super().__setstate__(state)
