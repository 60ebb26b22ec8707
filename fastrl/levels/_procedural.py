"""Our own decoder: each of a latent's 20 numbers sets one property of a segment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl.levels._level import SEGMENT_WIDTH
from fastrl.levels._tiles import CLASSES

SIZE = SEGMENT_WIDTH  # rows, and columns
_AIR, _GROUND, _PLATFORM, _BRICK, _COIN = map(CLASSES.index, "-X%So")
_PIPE, _PIRANHA, _CANNON, _MUZZLE = map(CLASSES.index, "tTbB")
_PRIZES, _ENEMIES = ([CLASSES.index(tile) for tile in tiles] for tiles in ("SQ@", "ggkrKy"))

# For each number of a latent, the whole numbers that -1 and 1 stand for. A size below 1 leaves the thing out.
_RANGES = np.array(
    [
        *[(2, 5), (2, 5), (1, 15)],  # the ground's height on the left and on the right, and where it changes
        *[(-8, 12), (1, 12)],  # a gap's width and column
        *[(-5, 8), (1, 13), (0, 3)],  # a pipe's height, column and kind
        *[(-4, 4), (0, 12)],  # the height and column of stairs
        *[(-4, 7), (0, 12), (2, 6)],  # a platform's length, column and height
        *[(-4, 8), (0, 12), (0, 2)],  # the length, column and prizes of a row of blocks
        *[(-2, 4), (0, 5)],  # the number and kind of enemies
        *[(-3, 6), (0, 12)],  # the number and column of coins
    ]
)
LATENT_SIZE = len(_RANGES)


def decode(latents: NDArray[np.floating[Any]]) -> NDArray[np.uint8]:
    """From (N, 20) numbers in [-1, 1] to (N, 16, 16) classes."""
    low, high = _RANGES.T
    numbers = np.minimum(low + ((latents + 1.0) / 2 * (high - low + 1)).astype(int), high)
    segments = np.full((len(latents), SIZE, SIZE), _AIR, np.uint8)
    for segment, each in zip(segments, numbers.tolist(), strict=True):
        columns = segment[::-1].T  # indexed by column, then height
        ground = _terrain(columns, *each[:5])
        _stairs(columns, ground, *each[8:10])
        _pipe(columns, ground, *each[5:8])
        _platform(columns, ground, *each[10:13])
        _blocks(columns, ground, *each[13:16])
        _enemies(columns, ground, *each[16:18])
        _coins(columns, ground, *each[18:])
    return segments


def _terrain(columns: NDArray[np.uint8], left: int, right: int, step: int, gap: int, at: int) -> list[int]:
    """Returns the height of each column, which is 0 in the gap. What is built on the ground raises it."""
    columns[:step, :left] = columns[step:, :right] = _GROUND
    ground = [left] * step + [right] * (SIZE - step)
    if gap > 0:
        at = min(at, SIZE - 1 - gap)
        columns[at : at + gap] = _AIR
        ground[at : at + gap] = [0] * gap
    return ground


def _stairs(columns: NDArray[np.uint8], ground: list[int], height: int, at: int) -> None:
    for rise, x in enumerate(range(at, min(at + height, SIZE)), 1):
        if ground[x]:
            columns[x, ground[x] : ground[x] + rise] = _GROUND
            ground[x] += rise


def _pipe(columns: NDArray[np.uint8], ground: list[int], height: int, at: int, kind: int) -> None:
    """Kinds 0 and 1 are plain, 2 has a piranha, and 3 is a cannon."""
    width = 1 if kind == 3 else 2
    base = ground[at : at + width]
    if height > 0 and all(base):
        top = min(max(min(base) + height, max(base) + 1), SIZE)
        for x in range(at, at + width):
            columns[x, ground[x] : top] = (_PIPE, _PIPE, _PIRANHA, _CANNON)[kind]
            ground[x] = top
        if kind == 3:
            columns[at, top - 1] = _MUZZLE


def _platform(columns: NDArray[np.uint8], ground: list[int], length: int, at: int, height: int) -> None:
    _row(columns, range(at, at + length), max(ground[at], 2) + height - 1, [_PLATFORM])


def _blocks(columns: NDArray[np.uint8], ground: list[int], length: int, at: int, prize: int) -> None:
    if length > 0:
        _row(columns, range(at, at + length), max(2, *ground[at : at + length]) + 3, [_BRICK, _PRIZES[prize]])


def _enemies(columns: NDArray[np.uint8], ground: list[int], count: int, kind: int) -> None:
    for x in range(13, 13 - 2 * count, -2):
        if ground[x]:
            _row(columns, range(x, x + 1), ground[x], [_ENEMIES[kind]])


def _coins(columns: NDArray[np.uint8], ground: list[int], count: int, at: int) -> None:
    if count > 0:
        _row(columns, range(at, at + count), max(3, *ground[at : at + count]) + 1, [_COIN])


def _row(columns: NDArray[np.uint8], xs: range, height: int, tiles: list[int]) -> None:
    """Put `tiles` in turn into those of the cells that exist and are air."""
    for index, x in enumerate(xs):
        if x < SIZE and height < SIZE and columns[x, height] == _AIR:
            columns[x, height] = tiles[index % len(tiles)]
