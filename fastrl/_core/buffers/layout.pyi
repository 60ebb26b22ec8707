from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.field import Field

@disjoint_base
class Layout:
    @property
    def fields(self) -> tuple[Field, ...]: ...
    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def stride(self) -> int: ...
    def __new__(cls, fields: Iterable[Field]) -> Self: ...
    def checked(self, index: int, value: object, rows: int) -> NDArray[Any]: ...
    def views(self, memory: NDArray[np.uint8], rows: int) -> dict[str, NDArray[Any]]: ...
