from collections.abc import Iterable
from typing import Any, final

from numpy.typing import NDArray
from typing_extensions import Self

from fastrl._core.buffers.field import Field

@final
class Layout:
    @property
    def fields(self) -> tuple[Field, ...]: ...
    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def stride(self) -> int: ...
    def __new__(cls, fields: Iterable[Field]) -> Self: ...
    def check(self, index: int, values: NDArray[Any]) -> None: ...
