from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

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
    def __new__(cls, size: int, *, eps: float, max_grad_norm: float) -> Self: ...
