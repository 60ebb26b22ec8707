from collections.abc import Callable, Sequence
from typing import Any, Final, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.ring import Ring

def check_room(ring: Ring, num_envs: int) -> int: ...
def missing_final_value() -> ValueError: ...

@final
class RolloutWriter:
    ring: Final[Ring]
    episode_ends: Final[NDArray[np.int64]]
    joint_log_probs: bool
    def __new__(
        cls,
        steps: int,
        num_envs: int,
        obs: Sequence[Field],
        actions: Sequence[Field],
        extras: Sequence[Field],
        *,
        flatten_obs: Callable[[str, Any], Sequence[Any]] | None,
        flatten_action: Callable[[str, Any], Sequence[Any]] | None,
        reward_shape: tuple[int, ...],
        autoreset: str | None,
        seed: int | np.random.Generator | None,
    ) -> Self: ...

@disjoint_base
class RolloutFront:
    _step_writer: RolloutWriter
    def add(
        self,
        /,
        obs: Any,
        action: Any,
        reward: Any,
        terminated: Any,
        truncated: Any,
        value: Any,
        log_prob: Any,
        *,
        final_value: Any = None,
        valid: Any = None,
        **extras: Any,
    ) -> None: ...
