"""Estimates of a return, with their 95% intervals."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_BLOCK = 1 << 20  # resampled values that are in memory at a time


def interquartile_mean(values: ArrayLike) -> Floats:
    """The mean over the first axis, without its lowest and its highest `n // 4` values.

    >>> float(interquartile_mean([1, 2, 3, 4, 5, 6, 7, 100]))
    4.5
    """
    ordered = np.sort(np.asarray(values, float), axis=0)
    return ordered[_middle(len(ordered))].mean(0)


def bootstrap_interval(values: ArrayLike, resamples: int = 50_000) -> Floats:
    """(2, ...): the ends of the percentile bootstrap interval of `interquartile_mean`.

    As in Agarwal et al. (2021), for one task. The same values give the same interval, in whatever order.
    """
    ordered = np.sort(np.asarray(values, float), axis=0)
    count, rng, block = len(ordered), np.random.default_rng(0), max(1, _BLOCK // ordered.size)
    means = []
    for start in range(0, resamples, block):
        ranks = np.sort(rng.integers(count, size=(min(block, resamples - start), count)))
        means.append(ordered[ranks[:, _middle(count)]].mean(1))
    return np.percentile(np.concatenate(means), [2.5, 97.5], axis=0)


def iqm_and_interval(values: Sequence[float]) -> tuple[float, tuple[float, float]]:
    """All NaN if there are no values."""
    if not values:
        return math.nan, (math.nan, math.nan)
    low, high = bootstrap_interval(values).tolist()
    return float(interquartile_mean(values)), (low, high)


def t_half_width(values: Floats) -> float:
    """Half the width of the Student-t interval of the mean; NaN for a single value."""
    freedom = len(values) - 1
    if not freedom:
        return math.nan
    # With t = sqrt(freedom) * tan(angle), the angle's density is a power of its cosine.
    angles, step = np.linspace(0, math.atan(13 / math.sqrt(freedom)), 10_001, retstep=True)
    scale = 2 / math.sqrt(math.pi) * math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2))
    covered = np.cumsum(scale * step * np.cos(angles[1:] - step / 2) ** (freedom - 1))
    quantile = math.sqrt(freedom) * math.tan(np.interp(0.95, covered, angles[1:]))
    return quantile * float(values.std(ddof=1)) / math.sqrt(len(values))


def _middle(count: int) -> slice:
    return slice(count // 4, count - count // 4)
