import numpy as np
from numpy.typing import NDArray

from fastrl._core.envs.dynamics import ArrayDynamics

class LatentHistory(ArrayDynamics): ...

def tiles_of(classes: NDArray[np.intp], characters: bytes, footing: bytes) -> NDArray[np.uint8] | None: ...
