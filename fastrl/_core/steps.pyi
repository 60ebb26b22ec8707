from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

_Array = NDArray[Any]
_Mask = NDArray[np.bool_] | None

@disjoint_base
class SingleStep:
    obs: _Array
    mask: _Mask
    steps: int
    any_truncated: bool
    just_reset: bool
    _env_step: Callable[[Any], Any]
    _row: _Array | None
    _indexed: bool
    _return: float
    _length: int
    def step(self, choices: _Array) -> tuple[_Array, _Array, _Mask, _Array, _Array, _Mask]: ...
    def row_of(self, obs: object) -> _Array: ...

def tally(
    rewards: object,
    terminated: object,
    truncated: object,
    valid: _Mask,
    returns: NDArray[np.float64],
    lengths: NDArray[np.int64],
    episodes: list[tuple[int, float, int]],
) -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_], _Mask, bool, int]: ...

@disjoint_base
class RewardScale:
    squares: float
    count: int
    def __new__(cls, num_envs: int, gamma: float) -> Self: ...
    def scaled(self, rewards: _Array, terminated: _Array, truncated: _Array) -> NDArray[np.float32]: ...
