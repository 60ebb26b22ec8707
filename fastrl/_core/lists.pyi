from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

def stack_rows(rows: Iterable[Any], width: int) -> NDArray[np.float64]: ...
def stack_pairs(lists: Iterable[Any]) -> NDArray[np.float64]: ...
