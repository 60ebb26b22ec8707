from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

_Array = NDArray[Any]
_Mask = NDArray[np.bool_] | None

def copy_rows(
    obs: object, lead: tuple[int, ...], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> _Array | None: ...

@disjoint_base
class EpisodeStatistics:
    steps: int
    @property
    def episodes(self) -> list[tuple[int, float, int]]: ...
    @property
    def num_envs(self) -> int: ...
    @property
    def any_truncated(self) -> bool: ...
    @property
    def returns(self) -> NDArray[np.float64]: ...
    @property
    def lengths(self) -> NDArray[np.int64]: ...
    def __init__(self, num_envs: int) -> None: ...
    def tally(
        self, rewards: object, terminated: object, truncated: object, valid: _Mask
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_], _Mask]: ...

@disjoint_base
class RewardScale:
    squares: float
    count: int
    def __new__(cls, num_envs: int, gamma: float) -> Self: ...
    def scaled(self, rewards: _Array, terminated: _Array, truncated: _Array) -> NDArray[np.float32]: ...
