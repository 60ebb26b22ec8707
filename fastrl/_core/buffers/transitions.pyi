from collections.abc import Callable, Sequence
from typing import Any, Final, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.files import Files
from fastrl._core.buffers.ring import Ring
from fastrl._core.buffers.samplers import Sampler

@final
class TransitionWriter:
    sampler: Sampler | None
    ring: Final[Ring]
    frames_given: Final[int]
    episode_steps: Final[NDArray[np.int64]]
    episode_keys: Final[NDArray[np.int64]]
    episode_frames: Final[NDArray[np.int64]]
    episode_ends: Final[NDArray[np.int64]]
    def __new__(
        cls,
        capacity: int,
        obs: Sequence[Field],
        next_obs: Sequence[Field],
        actions: Sequence[Field],
        extras: Sequence[Field],
        *,
        flatten_obs: Callable[[str, Any], list[Any]] | None,
        flatten_action: Callable[[str, Any], list[Any]] | None,
        reward_shape: tuple[int, ...],
        num_envs: int | None,
        n_step: int,
        gamma: float,
        shared: bool,
        stack: int,
        stacked: bool,
        marks_episodes: bool,
        autoreset: str | None,
        seed: int | np.random.Generator | None,
        files: Files | None = None,
        prioritized: bool = False,
    ) -> Self: ...
    def repair(self, writing: bool) -> None: ...
    def count_references(self, frames: int) -> None: ...

@disjoint_base
class ReplayFront:
    _step_writer: TransitionWriter
    def add(
        self,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any,
        *,
        valid: Any = None,
        **extras: Any,
    ) -> None: ...
    def _add_to(
        self,
        env: int,
        /,
        obs: Any = ...,
        action: Any = ...,
        reward: Any = ...,
        next_obs: Any = ...,
        terminated: Any = ...,
        truncated: Any = ...,
        *,
        valid: Any = None,
        **extras: Any,
    ) -> None: ...
    def _end_episode(self, env: int, /) -> None: ...
