import numpy as np
from numpy.typing import NDArray

def sum_by_key(
    keys: NDArray[np.uint32], values: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]: ...
