import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import disjoint_base

_Layout = tuple[tuple[int, ...], DTypeLike]

@disjoint_base
class Dynamics:
    def __init__(
        self,
        num_envs: int,
        obs: _Layout,
        action: _Layout,
        action_bounds: ArrayLike | None,
        mask_size: int = 0,
    ) -> None: ...
    def seed(self, i: int, seed: int | np.random.Generator | None) -> None: ...

@disjoint_base
class ArrayDynamics(Dynamics):
    def __init__(
        self,
        states: NDArray[np.float64],
        generators: dict[int, np.random.Generator],
        obs: _Layout,
        action: _Layout,
        action_bounds: ArrayLike | None,
        mask_size: int = 0,
    ) -> None: ...
