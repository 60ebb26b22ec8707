from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self

from fastrl._core.algorithms.learner import Learner
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.network import Network

@final
class QLearning(Learner):
    def __new__(
        cls,
        network: Network,
        adam: Adam,
        rng: np.random.Generator,
        target: Network,
        *,
        double: bool,
        huber: bool,
    ) -> Self: ...
    def act(self, obs: ArrayLike, mask: ArrayLike | None, epsilon: float) -> NDArray[np.int64]: ...
    def learn(self, batch: Any, learning_rate: float) -> tuple[float, NDArray[np.float32] | None]: ...
