"""Tile-pattern divergences: between the distributions of small square blocks of tiles."""

import numpy as np

from fastrl._core.checks import as_int
from fastrl._core.levels.counts import Patterns
from fastrl.levels._level import SEGMENT_WIDTH, Level, as_level

SMOOTHING = 0.001
Piece = tuple[int, int]


def as_size(size: int) -> int:
    return as_int("size", size, 1, SEGMENT_WIDTH)


def kl(patterns: Patterns, a: Piece, b: Piece, known: int) -> float:
    """The smoothed KL divergence, normalised for `known` patterns."""
    return patterns.divergence(a, b, SMOOTHING) / (1 + known * SMOOTHING)


def _whole_levels(a: Level | str, b: Level | str, size: int) -> tuple[Patterns, Piece, Piece]:
    a, b, size = as_level("a", a), as_level("b", b), as_size(size)
    if size > (side := min(a.height, a.width, b.height, b.width)):
        raise ValueError(
            f"size must fit in both levels, so be at most {side}, got {size}. "
            f"The shape of a is {a.tiles.shape}, and that of b {b.tiles.shape}."
        )
    patterns = Patterns([a.tiles, b.tiles], size)
    return patterns, patterns.piece(0, a.width), patterns.piece(0, b.width, level=1)


def pattern_js(a: Level | str, b: Level | str, *, size: int = 2) -> float:
    """The Jensen-Shannon divergence, in bits, between the levels' `size` × `size` blocks of tiles.

    Where the levels differ in size, the mixture is weighted by their numbers of blocks.
    """
    patterns, first, second = _whole_levels(a, b, size)
    return patterns.divergence(first, second)


def pattern_kl(a: Level | str, b: Level | str, *, size: int = 2) -> float:
    """The symmetrised KL divergence, in bits, between the levels' `size` × `size` blocks of tiles.

    ``sum((p - q) * log2((p + e) / (q + e))) / 2 / (1 + N * e)`` over the N blocks in either, with e = 0.001.
    """
    patterns, first, second = _whole_levels(a, b, size)
    patterns.see(first)
    return kl(patterns, first, second, patterns.see(second))


def segment_js(a: Level | str, b: Level | str, *, size: int = 2) -> float:
    """The mean `pattern_js` of segments in the same place, over those of the shorter level."""
    a, b = as_level("a", a), as_level("b", b)
    patterns = Patterns([a.tiles, b.tiles], as_size(size))
    divergences = [
        patterns.divergence(patterns.piece(x, SEGMENT_WIDTH), patterns.piece(x, SEGMENT_WIDTH, level=1))
        for x in range(0, min(a.width, b.width), SEGMENT_WIDTH)
    ]
    return float(np.mean(divergences))
