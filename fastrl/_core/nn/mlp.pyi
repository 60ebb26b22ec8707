from collections.abc import Iterable, Sequence
from typing import final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self

from fastrl._core.nn.team import SecondThread

def aligned_zeros(count: int) -> NDArray[np.float32]: ...

@final
class MLP:
    def __new__(
        cls,
        layers: Iterable[tuple[ArrayLike, ArrayLike]],
        tanh: bool,
        gradients: Sequence[tuple[NDArray[np.float32], NDArray[np.float32]]] | None = None,
        second_thread: SecondThread | None = None,
    ) -> Self: ...
    def forward(self, rows: ArrayLike) -> NDArray[np.float32]: ...
