from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from fastrl._core.algorithms.learner import NativeLearner
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.network import Network
from fastrl._core.nn.team import SecondThread

@final
class PolicyGradient(NativeLearner):
    def __new__(
        cls,
        network: Network,
        adam: Adam,
        rng: np.random.Generator,
        log_std: tuple[NDArray[np.float32], NDArray[np.float32]] | None,
        *,
        counts: Sequence[int],
        clip: float | None,
        value_coef: float,
        entropy_coef: float,
        second_thread: SecondThread | None,
    ) -> Self: ...
