from typing import final

from numpy.typing import ArrayLike
from typing_extensions import Self

from fastrl._core.nn.adam import Adam
from fastrl._core.nn.mlp import MLP

@final
class Regression:
    def __new__(cls, mlp: MLP, adam: Adam, *, softmax: bool) -> Self: ...
    def step(
        self,
        inputs: ArrayLike,
        targets: ArrayLike,
        weights: ArrayLike,
        legal: ArrayLike,
        learning_rate: float,
    ) -> float: ...
