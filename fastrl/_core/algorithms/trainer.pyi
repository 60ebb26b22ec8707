from collections.abc import Callable
from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.algorithms.learner import Learner
from fastrl._core.algorithms.steps import EnvSteps

@disjoint_base
class Memory:
    updates_due: int
    learning_rate: float
    squares: float
    count: int
    @property
    def returns(self) -> NDArray[np.float64] | None: ...
    @property
    def envs(self) -> EnvSteps: ...
    def __init__(self, envs: EnvSteps) -> None: ...
    def scale_rewards(self, gamma: float) -> None: ...

@final
class Trainer:
    def __new__(
        cls, learner: Learner, memory: Memory, metrics: NDArray[np.float64], poll: Callable[[], None]
    ) -> Self: ...
    def collect(self, count: int) -> None: ...
    def update(self, count: int, learning_rate: float) -> None: ...
