"""V-trace and regret matching, compiled by Numba on first use. The callers check every argument."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.jit import jit

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]


@jit
def vtrace(
    rewards: Floats,
    values: Floats,
    terminated: Flags,
    truncated: Flags,
    final_values: Floats,
    last_values: Floats,
    ratios: Floats,
    gamma: float,
    lam: float,
    rho_clip: float,
    c_clip: float,
    advantages: Floats,
    returns: Floats,
    start: int,
    stop: int,
) -> None:
    """Fill rows [start, stop) of `advantages` and `returns`, whose later rows are filled already.

    `last_values` is (N,) and every other array (T, N).
    """
    steps, envs = rewards.shape
    for t in range(stop - 1, start - 1, -1):
        for n in range(envs):
            correction = 0.0  # of the next state's value
            if terminated[t, n]:
                following = 0.0
            elif truncated[t, n]:
                following = final_values[t, n]
            elif t == steps - 1:
                following = last_values[n]
            else:
                following = values[t + 1, n]
                correction = returns[t + 1, n] - following
            ratio = ratios[t, n]
            rho = rho_clip if ratio > rho_clip else ratio
            trace = c_clip if ratio > c_clip else ratio
            target = rewards[t, n] + gamma * following
            error = target - values[t, n]
            # Not value + rho * error, which on-policy would lose a small target in a state of large value.
            returns[t, n] = target + (rho - 1) * error + gamma * lam * trace * correction
            advantages[t, n] = rho * (error + gamma * lam * correction)


@jit
def regret_matching(regrets: Floats, legal: Flags, out: Floats) -> int:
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
