from collections.abc import Iterable
from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from fastrl._core.nn.team import SecondThread

@final
class Adam:
    updates: int
    @property
    def weights(self) -> NDArray[np.float32]: ...
    @property
    def gradient(self) -> NDArray[np.float32]: ...
    @property
    def mean(self) -> NDArray[np.float32]: ...
    @property
    def square(self) -> NDArray[np.float32]: ...
    @property
    def starts(self) -> list[int]: ...
    def __new__(
        cls,
        sizes: Iterable[int],
        *,
        eps: float,
        max_grad_norm: float,
        second_thread: SecondThread | None = None,
        its_own: range | None = None,
    ) -> Self: ...
