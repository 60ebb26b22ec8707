"""Regret matching, compiled by Numba on first use. The caller checks every argument."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.jit import jit

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]


@jit
def match_regrets(regrets: Floats, legal: Flags, out: Floats) -> int:
    """Fill `out`. Returns the first row with no legal action or a legal regret that is not finite, or -1."""
    rows, actions = regrets.shape
    for row in range(rows):
        largest, count = 0.0, 0
        for action in range(actions):
            if legal[row, action]:
                if not np.isfinite(regrets[row, action]):
                    return row
                largest = max(largest, regrets[row, action])
                count += 1
        if count == 0:
            return row
        total = 0.0
        for action in range(actions):
            share = 0.0
            if legal[row, action]:  # relative to the largest, so that the sum cannot overflow
                share = max(regrets[row, action], 0.0) / largest if largest > 0 else 1.0
            out[row, action] = share
            total += share
        for action in range(actions):
            out[row, action] /= total
    return -1
