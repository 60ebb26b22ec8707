from typing import final

import numpy as np
from typing_extensions import Self

from fastrl._core.algorithms.learner import NativeLearner
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.network import Network

@final
class EpsilonSchedule:
    def __new__(
        cls,
        start: float,
        end: float,
        *,
        random_steps: int,
        span: float,
        decay: float | None,
        decay_every: int,
    ) -> Self: ...
    def __call__(self, steps: int) -> float: ...

@final
class QLearning(NativeLearner):
    def __new__(
        cls,
        network: Network,
        adam: Adam,
        rng: np.random.Generator,
        target: Network,
        epsilon: EpsilonSchedule,
        *,
        double: bool,
        huber: bool,
    ) -> Self: ...
