from collections.abc import Sequence
from typing import Any, Final, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.files import Files
from fastrl._core.buffers.ring import Ring

def new_ring(
    fields: Sequence[Field], capacity: int, *, files: Files | None, linked: bool, **options: Any
) -> Ring: ...

@final
class SharedRing(Ring):
    stamps: Final[NDArray[np.int64]]
    slots_used: Final[int]
    def at_rest(self) -> int | None: ...
    def take_whole(
        self, slots: ArrayLike, until: str | None = None
    ) -> tuple[list[NDArray[Any]], NDArray[np.int64]]: ...
