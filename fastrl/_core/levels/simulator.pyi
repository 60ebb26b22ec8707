from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGEST_BUDGET: int
MAX_HEIGHT: int
MAX_WIDTH: int

def replay(
    tiles: NDArray[np.uint8], buttons: NDArray[np.uint8], mode: int, lives: int, clock: int
) -> tuple[Any, ...]: ...
def search(tiles: NDArray[np.uint8], budget: int) -> tuple[bytes, bool]: ...
