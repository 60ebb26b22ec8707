from collections.abc import Callable
from typing import final

from typing_extensions import Self, disjoint_base

from fastrl._core.algorithms.batch import Batch
from fastrl._core.algorithms.normalizer import Normalizer

@disjoint_base
class Learner:
    normalizer: Normalizer | None
    def call(self, method: str, batch: Batch, learning_rate: float = 0.0) -> list[float]: ...

@final
class PythonLearner(Learner):
    def __new__(cls, learner: object, normalizer: Normalizer | None = None) -> Self: ...

@disjoint_base
class NativeLearner(Learner):
    poll: Callable[[], None] | None
