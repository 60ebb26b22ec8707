from collections.abc import Callable
from typing import final

from typing_extensions import Self, disjoint_base

from fastrl._core.algorithms.batch import Batch

@disjoint_base
class Learner:
    def call(self, method: str, batch: Batch, learning_rate: float = 0.0) -> list[float]: ...

@final
class PythonLearner(Learner):
    def __new__(cls, learner: object) -> Self: ...

@disjoint_base
class NativeLearner(Learner):
    poll: Callable[[], None] | None
