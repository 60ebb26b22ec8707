import numpy as np
from numpy.typing import NDArray

def divergences(
    ids: NDArray[np.intp], kinds: int, pairs: NDArray[np.intp], eps: float
) -> tuple[NDArray[np.float64], NDArray[np.int64]]: ...
def agreements(rows: NDArray[np.uint8]) -> int: ...
