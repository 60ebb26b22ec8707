from collections.abc import Iterable, Mapping
from typing import Any, Final

from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.files import Files
from fastrl._core.buffers.layout import Layout

@disjoint_base
class FramePool:
    layout: Final[Layout]
    columns: Final[Mapping[str, NDArray[Any]]]
    size: Final[int]
    def __new__(
        cls, fields: Iterable[Field], stack: int, expected: int, spare: int, what: str, files: Files | None
    ) -> Self: ...
