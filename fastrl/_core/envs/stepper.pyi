from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from fastrl._core.envs.dynamics import Dynamics

@disjoint_base
class Stepper:
    started: bool
    name: str
    def __init__(self, dynamics: Dynamics, max_episode_steps: int, autoreset_mode: str) -> None: ...
    @property
    def elapsed(self) -> NDArray[np.int64]: ...
    @property
    def done(self) -> NDArray[np.bool_]: ...
    @property
    def ready(self) -> bool: ...
    def reset(
        self,
        seeds: Mapping[int, int | np.random.Generator | None],
        options: NDArray[np.float64] | None = None,
    ) -> None: ...
    def seed(self, i: int, seed: int | np.random.Generator) -> None: ...
    def mask(self, i: int) -> NDArray[np.bool_]: ...
    def observe(self) -> tuple[NDArray[Any], dict[str, Any]]: ...
    def step(
        self, actions: ArrayLike
    ) -> tuple[NDArray[Any], NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]: ...
