from collections.abc import Iterable
from typing import Any, Final, final

from numpy.typing import NDArray
from typing_extensions import Self

from fastrl._core.buffers.field import Field

@final
class Layout:
    fields: Final[tuple[Field, ...]]
    names: Final[tuple[str, ...]]
    stride: Final[int]
    def __new__(cls, fields: Iterable[Field]) -> Self: ...
    def checked(self, index: int, values: NDArray[Any], masks: NDArray[Any] | None) -> NDArray[Any]: ...
