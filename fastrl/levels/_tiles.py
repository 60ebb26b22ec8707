"""The characters of a level, and the 21 classes by which generators number them."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_numbers
from fastrl._core.levels.simulator import MAX_HEIGHT, MAX_WIDTH

Tiles: TypeAlias = NDArray[np.uint8]  # (H, W) ASCII codes

AIR = ord("-")
CHARACTERS = "-X#DSQ!C@?UL12%|otT<>[]Bb*gEkrKRyGYMF"
CLASSES = "XS-%tTbBoQ@UL12gkrKRy"
_SAME_CLASS_AS = {"#": "X", "!": "Q", "C": "o", "?": "@", "|": "-", "E": "g", "M": "-", "F": "-"}
_GROUND_ROW = 14  # above it, class 0 is a stair block


def _codes(characters: str) -> Tiles:
    return np.frombuffer(characters.encode(), np.uint8)


# What stalks grow down to, and what the first column needs for a level to count as playable.
IS_FOOTING = np.zeros(256, np.bool_)
IS_FOOTING[_codes("X#StT%Q@<>[]")] = True

_CLASS_OF = np.full(256, -1, np.int64)
_CLASS_OF[_codes(CLASSES)] = range(len(CLASSES))
_CLASS_OF[_codes("".join(_SAME_CLASS_AS))] = [CLASSES.index(same) for same in _SAME_CLASS_AS.values()]


def check_size(name: str, height: int, width: int) -> None:
    if not (0 < height <= MAX_HEIGHT and 0 < width <= MAX_WIDTH):
        raise ValueError(
            f"{name} must have 1 to {MAX_HEIGHT} rows and 1 to {MAX_WIDTH:,} columns, "
            f"got {height:,} rows and {width:,} columns."
        )


def to_classes(tiles: Tiles) -> NDArray[np.int64]:
    classes = _CLASS_OF[tiles]
    if classes.min() < 0:
        row, column = np.argwhere(classes < 0)[0]
        raise ValueError(f"{chr(tiles[row, column])!r}, in row {row} and column {column}, has no class.")
    return classes


def from_classes(name: str, value: object) -> Tiles:
    tiles = _codes(CLASSES)[_as_classes(name, value)]
    stairs = tiles[:_GROUND_ROW]
    stairs[stairs == ord("X")] = ord("#")
    _grow_stalks(tiles)
    return tiles


def _as_classes(name: str, value: object) -> NDArray[np.intp]:
    array, count = as_numbers(name, value), len(CLASSES)
    if array.ndim == 3 and count in (array.shape[0], array.shape[2]):
        scores = array if array.shape[0] == count else array.transpose(2, 0, 1)
        check_size(name, *scores.shape[1:])
        if np.isnan(scores.max()):
            raise ValueError(f"{name} must hold a score for each class, got NaN.")
        return scores.argmax(axis=0)
    if array.ndim != 2:
        raise ValueError(
            f"{name} must have shape (H, W), ({count}, H, W) or (H, W, {count}), got {array.shape}."
        )
    check_size(name, *array.shape)
    wrong = ~np.isin(array, range(count))
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"{name} must hold classes from 0 to {count - 1}, "
            f"got {array[row, column]} in row {row} and column {column}."
        )
    return array.astype(np.intp)


def _grow_stalks(tiles: Tiles) -> None:
    """Stalks hold up all of a platform one or two cells long, and all but the ends of a longer one."""
    platform = tiles == ord("%")
    if not platform.any():
        return
    padded = np.pad(platform, ((0, 0), (2, 2)))
    far_left, left, right, far_right = (padded[:, shift:][:, : tiles.shape[1]] for shift in (0, 1, 3, 4))
    roots = platform & ((left & right) | ~((left & far_left) | (right & far_right)))
    growing = np.zeros(tiles.shape[1], np.bool_)
    for row, new in zip(tiles, roots, strict=True):
        growing &= ~IS_FOOTING[row]
        row[growing & (row == AIR)] = ord("|")
        growing |= new
