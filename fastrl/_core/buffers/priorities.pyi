from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.ring import Ring
from fastrl._core.buffers.samplers import Sampler
from fastrl._core.buffers.sum_tree import SumTree

@disjoint_base
class PrioritizedSampler(Sampler):
    max_weight: float
    @property
    def tree(self) -> SumTree: ...
    def __new__(cls, ring: Ring, alpha: float, eps: float) -> Self: ...
    def update(self, keys: object, priorities: object) -> int: ...
