from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

_Array = NDArray[Any]
_Flags = NDArray[np.bool_]

class NotFiniteError(FloatingPointError, ValueError): ...

@disjoint_base
class EnvSteps:
    steps: int
    masked: bool
    just_reset: bool
    intact: bool
    num_envs: int
    obs: _Array
    mask: _Flags
    inputs: _Array
    actions: _Array
    done: _Flags
    returns: NDArray[np.float64]
    lengths: NDArray[np.int64]
    final_returns: NDArray[np.float64]
    episodes: NDArray[np.float64]
    rewards: NDArray[np.float32]
    terminated: _Flags
    truncated: _Flags
    final_obs: _Array
    final_mask: _Flags
    def __init__(
        self,
        lead: tuple[int, ...],
        obs: _Array,
        actions: _Array,
        mask_size: int,
        *,
        plain: bool,
        next_step: bool,
        step: Callable[[Any], Any],
        decode: Callable[[_Array], object],
    ) -> None: ...
    def stack_frames(self, depth: int) -> None: ...
    def start(self) -> None: ...
    def compile(self, env_obs: _Array, env_actions: _Array, action_limits: ArrayLike) -> None: ...
    def step(self, actions: _Array) -> int: ...
