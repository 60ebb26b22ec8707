"""Tile-pattern divergences: between the distributions of small square blocks of tiles."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_int
from fastrl._core.levels.counts import divergences
from fastrl._core.memory import check_fits
from fastrl.levels._level import SEGMENT_WIDTH, Level, as_level
from fastrl.levels._tiles import Tiles

SMOOTHING = 0.001
_SORT_CHUNK = 1 << 17  # blocks; Ctrl-C cannot stop a sort
Floats = NDArray[np.float64]


class Patterns:
    """Every block of some levels, numbered and laid out column by column, so that any columns are a range."""

    def __init__(self, levels: Sequence[Level], size: int) -> None:
        self._size = size = as_size(size)
        self._widths = [level.width for level in levels]
        self._heights = [max(level.height - size + 1, 0) for level in levels]
        blocks = [_blocks(level.tiles, size) for level in levels]
        self._starts = np.cumsum([0, *map(len, blocks)])
        self._distinct, self._ids = _pattern_ids(np.concatenate(blocks))

    def pieces(self, columns: ArrayLike, *, level: int = 0, width: int = SEGMENT_WIDTH) -> NDArray[np.intp]:
        """The (N, 2) ranges of the pieces that begin at `columns`, cut off at the level's right edge."""
        edges = np.add.outer(columns, (0, max(width - self._size + 1, 0)))
        edges = edges.clip(0, max(self._widths[level] - self._size + 1, 0))
        return (self._starts[level] + edges * self._heights[level]).astype(np.intp)

    def js(self, a: NDArray[np.intp], b: NDArray[np.intp]) -> Floats:
        return divergences(self._ids, self._distinct, np.stack([a, b], axis=1), 0)[0]

    def kl(self, a: NDArray[np.intp], b: NDArray[np.intp], known: ArrayLike | None = None) -> Floats:
        """Normalised for `known` patterns; by default, for all that each piece of `a` has seen so far."""
        sums, seen = divergences(self._ids, self._distinct, np.stack([a, b], axis=1), SMOOTHING)
        return sums / (1 + np.multiply(seen if known is None else known, SMOOTHING))

    def cumulative_distinct(self, segments: NDArray[np.intp]) -> NDArray[np.intp]:
        """For each of `segments` of the first level, how many patterns occur in it or in one before it."""
        pieces = self.pieces(np.arange(0, self._widths[0], SEGMENT_WIDTH))
        pairs = np.stack([np.zeros_like(pieces), pieces], axis=1)
        return divergences(self._ids, self._distinct, pairs, 0)[1][segments].astype(np.intp)


def as_size(size: int) -> int:
    return as_int("size", size, 1, SEGMENT_WIDTH)


def _blocks(tiles: Tiles, size: int) -> NDArray[np.generic]:
    """One value for each block, equal where the blocks are."""
    cells = size * size
    width = max(cells, 4)
    rows, columns = (max(length - size + 1, 0) for length in tiles.shape)
    check_fits(f"size {size}", 3 * rows * columns * width)
    blocks = np.zeros((columns, rows, width), np.uint8)
    for cell in range(cells):
        row, column = divmod(cell, size)
        blocks[..., cell] = tiles[row : row + rows, column : column + columns].T
    return blocks.reshape(-1).view(np.uint32 if width == 4 else f"S{width}")  # integers sort faster


def _pattern_ids(blocks: NDArray[np.generic]) -> tuple[int, NDArray[np.intp]]:
    """The number of distinct blocks, and an id below that for each block."""
    if len(blocks) <= _SORT_CHUNK:
        distinct, ids = np.unique(blocks, return_inverse=True)
        return len(distinct), ids
    numbers: dict[object, int] = {}
    parts = []
    for start in range(0, len(blocks), _SORT_CHUNK):
        distinct, ids = np.unique(blocks[start : start + _SORT_CHUNK], return_inverse=True)
        parts.append(
            np.array([numbers.setdefault(kind, len(numbers)) for kind in distinct.tolist()], np.intp)[ids]
        )
    return len(numbers), np.concatenate(parts)


def _whole_levels(
    a: Level | str, b: Level | str, size: int
) -> tuple[Patterns, NDArray[np.intp], NDArray[np.intp]]:
    a, b, size = as_level("a", a), as_level("b", b), as_size(size)
    if size > (side := min(a.height, a.width, b.height, b.width)):
        raise ValueError(
            f"size must fit in both levels, so be at most {side}, got {size}. "
            f"The shape of a is {a.tiles.shape}, and that of b {b.tiles.shape}."
        )
    patterns = Patterns([a, b], size)
    return patterns, patterns.pieces([0], width=a.width), patterns.pieces([0], level=1, width=b.width)


def pattern_js(a: Level | str, b: Level | str, *, size: int = 2) -> float:
    """The Jensen-Shannon divergence, in bits, between the levels' `size` × `size` blocks of tiles.

    Where the levels differ in size, the mixture is weighted by their numbers of blocks.
    """
    patterns, first, second = _whole_levels(a, b, size)
    return patterns.js(first, second).item()


def pattern_kl(a: Level | str, b: Level | str, *, size: int = 2) -> float:
    """The symmetrised KL divergence, in bits, between the levels' `size` × `size` blocks of tiles.

    ``sum((p - q) * log2((p + e) / (q + e))) / 2 / (1 + N * e)`` over the N blocks in either, with e = 0.001.
    """
    patterns, first, second = _whole_levels(a, b, size)
    return patterns.kl(first, second).item()


def segment_js(a: Level | str, b: Level | str, *, size: int = 2) -> float:
    """The mean `pattern_js` of segments in the same place, over those of the shorter level."""
    a, b = as_level("a", a), as_level("b", b)
    patterns, columns = Patterns([a, b], size), np.arange(0, min(a.width, b.width), SEGMENT_WIDTH)
    return float(patterns.js(patterns.pieces(columns), patterns.pieces(columns, level=1)).mean())
