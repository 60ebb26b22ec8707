from typing import ClassVar, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from fastrl._core.envs.dynamics import ArrayDynamics, _Layout

@disjoint_base
class Classic(ArrayDynamics):
    BRIEF_ENVS: ClassVar[int]
    PHYSICS: ClassVar[dict[str, float]]
    START: ClassVar[dict[str, float]]
    def __init__(
        self,
        states: NDArray[np.float64],
        generators: dict[int, np.random.Generator],
        obs: _Layout,
        action: _Layout,
        action_bounds: ArrayLike | None,
        physics: NDArray[np.float64],
    ) -> None: ...

class Car(Classic): ...

@final
class CartPole(Classic): ...

@final
class Pendulum(Classic):
    def __init__(self, states: NDArray[np.float64], *args: object) -> None: ...

@final
class Acrobot(Classic): ...

@final
class MountainCar(Car): ...

@final
class ContinuousMountainCar(Car): ...
