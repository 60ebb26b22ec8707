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
def split_trace(trace: NDArray[np.float64], boundaries: list[int]) -> list[NDArray[np.float64]]: ...
def play_on(
    tiles: NDArray[np.uint8], budget: int, saved: bytes | None, x: float
) -> tuple[NDArray[np.float64], bool, bytes | None, int]: ...
