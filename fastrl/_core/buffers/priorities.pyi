from typing import Final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.ring import Ring
from fastrl._core.buffers.samplers import Sampler

@disjoint_base
class PrioritizedSampler(Sampler):
    max_weight: float
    leaves: Final[NDArray[np.float64]]
    def __new__(cls, ring: Ring, alpha: float, eps: float) -> Self: ...
    def update(self, keys: object, priorities: object) -> int: ...
    def rebuild(self) -> None: ...
    def repair(self) -> None: ...
    def slot_at(self, mass: float) -> int: ...
