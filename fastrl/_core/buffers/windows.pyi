from collections.abc import Sequence
from typing import Any, Final, final

from numpy.typing import NDArray
from typing_extensions import Self

from fastrl._core.buffers.layout import Layout
from fastrl._core.buffers.sequences import SequenceWriter
from fastrl._core.staging import Allocator

@final
class WindowSampler:
    layout: Final[Layout]
    def __new__(cls, writer: SequenceWriter) -> Self: ...
    def sample(
        self, count: int, beta: float, out: Sequence[object] | Allocator | None
    ) -> list[NDArray[Any]]: ...
