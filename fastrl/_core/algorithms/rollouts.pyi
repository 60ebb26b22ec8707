from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from fastrl._core.algorithms.learner import Learner
from fastrl._core.algorithms.steps import EnvSteps
from fastrl._core.algorithms.trainer import Memory
from fastrl._core.buffers.ring import Ring

@disjoint_base
class RolloutMemory(Memory):
    filling: bool
    used: int
    def __init__(self, envs: EnvSteps, batch_size: int) -> None: ...
    def bind(self, ring: Ring) -> None: ...
    def estimate_values(self, learner: Learner, poll: Callable[[], None]) -> NDArray[np.float32]: ...
