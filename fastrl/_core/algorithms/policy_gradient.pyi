from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self

from fastrl._core.algorithms.learner import Learner
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.network import Network

@final
class PolicyGradient(Learner):
    def __new__(
        cls,
        network: Network,
        adam: Adam,
        rng: np.random.Generator,
        log_std: tuple[NDArray[np.float32], NDArray[np.float32]] | None,
        *,
        clip: float | None,
        value_coef: float,
        entropy_coef: float,
    ) -> Self: ...
    def act(
        self, obs: ArrayLike, mask: ArrayLike | None
    ) -> tuple[NDArray[Any], NDArray[np.float32], NDArray[np.float32]]: ...
    def state_values(self, obs: ArrayLike) -> NDArray[np.float32]: ...
    def learn(self, batch: Any, learning_rate: float) -> tuple[float, float, float]: ...
