from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.files import Files
from fastrl._core.buffers.frames import FramePool
from fastrl._core.buffers.layout import Layout

@disjoint_base
class Ring:
    first_key: int
    seeded: bool
    rng_words: NDArray[np.uint64]
    layout: Final[Layout]
    batch_layout: Final[Layout]
    frames: Final[FramePool | None]
    capacity: Final[int]
    size: Final[int]
    ptr: Final[int]
    seen: Final[int]
    arrivals: Final[NDArray[np.int64] | None]
    columns: Final[Mapping[str, NDArray[Any]]]
    files: Final[Files | None]
    def __new__(
        cls,
        fields: Sequence[Field],
        capacity: int,
        *,
        reservoir: bool = False,
        seed: int | np.random.Generator | None = None,
        frames: FramePool | None = None,
        what: str | None = None,
        files: Files | None = None,
    ) -> Self: ...
    def allocate(self, name: str, shape: Sequence[int], dtype: DTypeLike, what: str) -> NDArray[Any]: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *_error: object) -> None: ...
    def plan_changes(self, count: int, nbytes: int) -> None: ...
    def start_writing(self) -> None: ...
    def read_counts(self) -> None: ...
    def seal(self) -> None: ...
    def take_over(self, draft: Ring) -> None: ...
    def forget_other_threads(self) -> None: ...
    def add(self, values: tuple[object, ...]) -> None: ...
    def extend(self, values: tuple[object, ...], named: dict[str, object]) -> None: ...
    def set_counts(self, size: int, seen: int) -> None: ...
    def take(self, slots: ArrayLike | None = None, until: str | None = None) -> list[NDArray[Any]]: ...
    def take_rows(self, indices: object) -> list[NDArray[Any]]: ...

@disjoint_base
class RingFront:
    _ring: Ring
    def add(self, *values: Any, **named: Any) -> None: ...
