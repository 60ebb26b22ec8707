from typing import final

import numpy as np
from numpy.typing import NDArray

from fastrl._core.envs.dynamics import ArrayDynamics

START_RANGE: float
PHYSICS: dict[str, float]

@final
class CartPole(ArrayDynamics):
    def __init__(
        self,
        states: NDArray[np.float64],
        generators: dict[int, np.random.Generator],
        sutton_barto_reward: bool,
        physics: NDArray[np.float64] | None,
    ) -> None: ...
