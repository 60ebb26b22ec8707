from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.ring import Ring
from fastrl._core.staging import Allocator

@disjoint_base
class Sampler:
    def __new__(cls, ring: Ring) -> Self: ...
    def sample(
        self, count: int, replace: bool, out: Sequence[object] | Allocator | None, beta: float = 0.0
    ) -> list[NDArray[Any]]: ...

def shuffled(ring: Ring, until: str | None, valid: str | None) -> list[NDArray[Any]]: ...
