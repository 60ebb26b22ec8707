from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.layout import Layout

@disjoint_base
class Ring:
    first_key: int
    rng_words: NDArray[np.uint64]
    @property
    def layout(self) -> Layout: ...
    @property
    def capacity(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def ptr(self) -> int: ...
    @property
    def seen(self) -> int: ...
    @property
    def arrivals(self) -> NDArray[np.int64] | None: ...
    @property
    def views(self) -> dict[str, NDArray[Any]]: ...
    def __new__(
        cls,
        fields: Iterable[Field],
        capacity: int,
        *,
        reservoir: bool = False,
        seed: int | np.random.Generator | None = None,
        spare: int = 0,
        what: str | None = None,
    ) -> Self: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *_error: object) -> None: ...
    def add(self, values: tuple[object, ...]) -> None: ...
    def extend(
        self,
        values: tuple[object, ...],
        named: dict[str, object],
        count: int | None = None,
        valid: NDArray[np.bool_] | None = None,
    ) -> None: ...
    def set_counts(self, size: int, seen: int) -> None: ...
    def sample(self, count: int, replace: bool, out: Sequence[object] | None) -> list[NDArray[Any]]: ...
    def take(self, slots: ArrayLike, width: int, *, shuffle: bool = False) -> list[NDArray[Any]]: ...
    def oldest_first(self) -> NDArray[np.int64]: ...

@disjoint_base
class RingFront:
    _ring: Ring
    def add(self, *values: Any, **named: Any) -> None: ...
