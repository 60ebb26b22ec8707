from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

@disjoint_base
class Stepper:
    started: bool
    def __init__(
        self,
        functions: tuple[int, int, int],
        states: NDArray[np.float64],
        elapsed: NDArray[np.int64],
        over: NDArray[np.bool_],
        obs_like: NDArray[Any],
        actions_like: NDArray[Any],
        bounds: NDArray[np.int64] | None,
        limit: int,
        same_step: bool,
    ) -> None: ...
    def draw_from(self, index: int, generator: np.random.Generator) -> None: ...
    def reset(self, indices: NDArray[np.intp]) -> None: ...
    def observe(self) -> NDArray[Any]: ...
    def step(
        self, actions: object
    ) -> tuple[NDArray[Any], NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]: ...
