from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.algorithms.learner import NativeLearner
from fastrl._core.nn.mlp import MLP

@final
class Critic:
    def __new__(
        cls, online: MLP, target: MLP, weights: NDArray[np.float32], target_weights: NDArray[np.float32]
    ) -> Self: ...

@disjoint_base
class TwinCritics(NativeLearner):
    actor_loss: float

def update_noise(key: int, update: int, size: int, dims: int) -> NDArray[np.float32]: ...
