from collections.abc import Sequence
from typing import Any, Final, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.files import Files
from fastrl._core.buffers.layout import Layout
from fastrl._core.buffers.priorities import PrioritizedSampler
from fastrl._core.buffers.ring import Ring

@final
class SequenceWriter:
    ring: Final[Ring]
    starts: Final[PrioritizedSampler]
    inputs: Final[Layout]
    in_episode: Final[NDArray[np.int64]]
    prioritized: Final[bool]
    def __new__(
        cls,
        capacity: int,
        fields: Sequence[Field],
        *,
        length: int,
        num_envs: int | None,
        boundaries: str,
        alpha: float | None,
        eps: float,
        seed: int | np.random.Generator | None,
        files: Files | None,
    ) -> Self: ...
    @property
    def num_windows(self) -> int: ...
    def add_to(
        self, env: int, values: tuple[object, ...], named: dict[str, object], last: object, priority: object
    ) -> None: ...
    def extend(
        self,
        env: int | None,
        values: tuple[object, ...],
        named: dict[str, object],
        last: object,
        priorities: object,
    ) -> None: ...
    def end_episode(self, env: int) -> None: ...
    def relink(self) -> None: ...
    def repair(self) -> None: ...
    def update(self, keys: object, named: dict[str, object]) -> int: ...
    def update_priorities(self, keys: object, priorities: object) -> int: ...

@disjoint_base
class SequenceFront:
    _step_writer: SequenceWriter
    def add(self, /, *values: Any, last: Any = False, priority: Any = None, **named: Any) -> None: ...
