from typing import Any, final

from numpy.typing import NDArray
from typing_extensions import Self

@final
class Batch:
    size: int
    steps: int
    @property
    def arrays(self) -> dict[str, NDArray[Any]]: ...
    def __new__(cls, **arrays: NDArray[Any] | None) -> Self: ...
