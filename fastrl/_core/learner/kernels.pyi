from collections.abc import Callable, Iterable, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self, disjoint_base

_Floats = NDArray[np.float32]

def aligned_zeros(count: int) -> _Floats: ...

@final
class Perceptron:
    def __new__(
        cls,
        layers: Iterable[tuple[ArrayLike, ArrayLike]],
        tanh: bool,
        gradients: Sequence[tuple[_Floats, _Floats]] | None = None,
    ) -> Self: ...
    def forward(self, rows: ArrayLike) -> _Floats: ...

@final
class Network:
    def __new__(
        cls, scorer: Perceptron, valuer: Perceptron | None, actions: int, *, candidates: bool, dueling: bool
    ) -> Self: ...

@final
class Adam:
    updates: int
    @property
    def weights(self) -> _Floats: ...
    @property
    def gradient(self) -> _Floats: ...
    @property
    def mean(self) -> _Floats: ...
    @property
    def square(self) -> _Floats: ...
    def __new__(cls, size: int, *, eps: float, max_grad_norm: float) -> Self: ...

@disjoint_base
class Learner:
    poll: Callable[[], None] | None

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
    def learn(self, batch: Any, learning_rate: float) -> tuple[float, _Floats | None]: ...

@final
class PolicyGradient(Learner):
    def __new__(
        cls,
        network: Network,
        adam: Adam,
        rng: np.random.Generator,
        log_std: tuple[_Floats, _Floats] | None,
        *,
        clip: float | None,
        value_coef: float,
        entropy_coef: float,
    ) -> Self: ...
    def act(self, obs: ArrayLike, mask: ArrayLike | None) -> tuple[NDArray[Any], _Floats, _Floats]: ...
    def state_values(self, obs: ArrayLike) -> _Floats: ...
    def learn(self, batch: Any, learning_rate: float) -> tuple[float, float, float]: ...
