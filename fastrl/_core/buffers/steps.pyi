from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

_Array = NDArray[Any]
_Mask = NDArray[np.bool_] | None

class NotFiniteError(FloatingPointError, ValueError): ...

def copy_rows(
    obs: object, lead: tuple[int, ...], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> _Array | None: ...

@disjoint_base
class EnvSteps:
    obs: _Array
    mask: _Mask
    valid: _Mask
    any_truncated: bool
    just_reset: bool
    steps: int
    @property
    def episodes(self) -> list[tuple[int, float, int]]: ...
    @property
    def num_envs(self) -> int: ...
    @property
    def returns(self) -> NDArray[np.float64]: ...
    @property
    def lengths(self) -> NDArray[np.int64]: ...
    def __init__(
        self,
        lead: tuple[int, ...],
        step: Callable[[Any], Any],
        decode: Callable[[_Array], object],
        plain: tuple[tuple[int, ...], np.dtype[Any]] | None,
        encode: Callable[[object, _Array], _Array],
        read_mask: Callable[[dict[str, Any], _Array, _Array], _Mask],
        end_episodes: Callable[[_Array, _Array, dict[str, Any]], tuple[_Array, _Mask]],
    ) -> None: ...
    def step(self, actions: _Array) -> tuple[_Array, _Array, _Mask, _Array, _Array, _Mask]: ...

@disjoint_base
class RewardScale:
    squares: float
    count: int
    def __new__(cls, num_envs: int, gamma: float) -> Self: ...
    def scaled(self, rewards: _Array, terminated: _Array, truncated: _Array) -> NDArray[np.float32]: ...
