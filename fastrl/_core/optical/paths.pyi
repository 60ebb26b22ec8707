import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

@disjoint_base
class PathFinder:
    def __init__(self, costs: NDArray[np.int64]) -> None: ...
    def paths(self, source: int, target: int, k: int) -> list[tuple[int, ...]]: ...

def pack(paths: list[tuple[int, ...]], reverse: bool) -> tuple[bytes, bytes]: ...
