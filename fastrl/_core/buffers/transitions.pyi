from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.frames import Frames
from fastrl._core.buffers.layout import Layout
from fastrl._core.buffers.priorities import Priorities
from fastrl._core.buffers.ring import Ring

@disjoint_base
class Transitions:
    @property
    def ring(self) -> Ring: ...
    @property
    def frames(self) -> Frames | None: ...
    @property
    def priorities(self) -> Priorities | None: ...
    @property
    def inputs(self) -> Layout: ...
    @property
    def outputs(self) -> Layout: ...
    @property
    def episode_steps(self) -> NDArray[np.int64]: ...
    @property
    def episode_keys(self) -> NDArray[np.int64]: ...
    @property
    def episode_frames(self) -> NDArray[np.int64]: ...
    def __new__(
        cls,
        capacity: int,
        obs: Sequence[Field],
        next_obs: Sequence[Field],
        action: Field,
        extras: Sequence[Field],
        *,
        flatten: Callable[[str, Any], Sequence[Any]] | None,
        num_envs: int | None,
        n_step: int,
        gamma: float,
        shared: bool,
        stack: int,
        prioritization: tuple[float, float] | None,
        seed: int | np.random.Generator | None,
    ) -> Self: ...
    def sample(
        self, count: int, replace: bool, out: Sequence[object] | None, beta: float = 0.0
    ) -> list[NDArray[Any]]: ...
    def count_references(self, used: int) -> None: ...

@disjoint_base
class ReplayFront:
    _transitions: Transitions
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
