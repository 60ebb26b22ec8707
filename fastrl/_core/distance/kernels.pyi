from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

_Warping: TypeAlias = tuple[int, int, bool, int]

GROUP_SIZE: int
TILE_SHAPE: tuple[int, int]

class UserCostError(Exception): ...
class Cancelled(Exception): ...

def hamming(a: NDArray[Any], b: NDArray[Any]) -> int: ...
def dtw(a: NDArray[Any], b: NDArray[Any], warping: _Warping) -> float: ...
def alphabet(arrays: list[NDArray[np.uint8]]) -> bytes: ...

@disjoint_base
class Side:
    def __init__(self, steps: NDArray[Any], starts: NDArray[np.int64]) -> None: ...
    def lay_out(
        self,
        order: NDArray[np.int64] | None,
        lengths: NDArray[np.int64],
        group_starts: NDArray[np.int64],
        zeros: NDArray[Any],
        values: int,
        planes: int,
    ) -> None: ...
    def pack_reals(self) -> None: ...
    def pack_planes(self, layer: NDArray[np.uint8], alphabet: bytes, first: int, count: int) -> None: ...

@disjoint_base
class Job:
    def __init__(
        self,
        xs: Side,
        ys: Side,
        warping: _Warping | None,
        tile_shape: tuple[int, int],
        pair_work: int,
        distances: NDArray[np.float64],
        indices: NDArray[np.int64] | None,
        upper: bool,
        skip_zero: bool,
    ) -> None: ...
    def cancel(self) -> None: ...
    def run(self) -> None: ...
