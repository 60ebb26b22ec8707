"""The characters of a level, and the 21 classes by which generators number them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_numbers
from fastrl._core.levels.generator import tiles_of
from fastrl._core.levels.simulator import MAX_HEIGHT, MAX_WIDTH

Tiles: TypeAlias = NDArray[np.uint8]  # (H, W) ASCII codes

AIR = ord("-")
CHARACTERS = "-X#DSQ!C@?UL12%|otT<>[]Bb*gEkrKRyGYMF"
CLASSES = "XS-%tTbBoQ@UL12gkrKRy"
# By the character of a class, the others that have it. `*` is a muzzle here, and a base where it is lower.
_ALSO = {"X": "#D", "-": "|MF", "t": "<>[]", "B": "*", "o": "C", "Q": "!", "@": "?", "g": "EG", "y": "Y"}
_FOR_BATCHES = (
    "For a batch of levels, call Level.from_array on each, or pass the batch where a list of levels is taken."
)


def _codes(characters: str) -> Tiles:
    return np.frombuffer(characters.encode(), np.uint8)


# What stalks grow down to, and what the pool's check_playable wants in the first column.
FOOTING = b"X#StT%Q@<>[]"

_CLASS_OF = np.full(256, -1, np.int64)
for _class, _character in enumerate(CLASSES):
    _CLASS_OF[_codes(_character + _ALSO.get(_character, ""))] = _class


def check_size(name: str, height: int, width: int) -> None:
    if not (0 < height <= MAX_HEIGHT and 0 < width <= MAX_WIDTH):
        raise ValueError(
            f"{name} must have 1 to {MAX_HEIGHT} rows and 1 to {MAX_WIDTH:,} columns, "
            f"got {height:,} rows and {width:,} columns."
        )


def to_classes(tiles: Tiles) -> NDArray[np.int64]:
    classes, cannon = _CLASS_OF[tiles], tiles == ord("*")
    for rows in (1, 2):  # as in the game, a `*` is a muzzle only if neither cell above it is one
        classes[rows:][cannon[rows:] & cannon[:-rows]] = CLASSES.index("b")
    return classes


def from_classes(name: str, value: object) -> Tiles:
    array, count = as_numbers(name, value), len(CLASSES)
    if array.ndim == 3 and count in (array.shape[0], array.shape[2]):
        array = _best_classes(name, array)
    if array.ndim != 2:
        raise ValueError(
            f"{name} must have shape (H, W), ({count}, H, W) or (H, W, {count}), got {array.shape}."
            + (f" {_FOR_BATCHES}" if array.ndim > 2 else "")
        )
    check_size(name, *array.shape)
    whole = array.dtype.kind != "f" or np.isin(array, range(count)).all()
    tiles = tiles_of(array.astype(np.intp, "C"), CLASSES.encode(), FOOTING) if whole else None
    if tiles is None:
        row, column = np.argwhere(~np.isin(array, range(count)))[0]
        raise ValueError(
            f"{name} must hold classes from 0 to {count - 1}, "
            f"got {array[row, column]} in row {row} and column {column}."
        )
    return tiles


def _best_classes(name: str, array: NDArray[Any]) -> NDArray[np.intp]:
    """The class with the highest score in each cell, for (21, H, W) or (H, W, 21)."""
    layouts = [np.moveaxis(array, axis, 0) for axis in (0, 2) if array.shape[axis] == len(CLASSES)]
    check_size(name, *layouts[0].shape[1:])
    if (lowest := array.min()) < 0 and array.dtype.kind == "f":  # logits; NaN would be the minimum
        return layouts[0].argmax(axis=0)
    if np.isnan(lowest):
        raise ValueError(f"{name} must hold a score for each class, got NaN.")
    scores = next(filter(_is_one_hot, layouts), None)
    if scores is None and (array.dtype.kind != "f" or _looks_like_classes(layouts[0])):
        raise ValueError(
            f"{name} of shape {array.shape} must hold one-hot vectors or real scores, got whole numbers that "
            f"are not one-hot. {_FOR_BATCHES}"
        )
    return (layouts[0] if scores is None else scores).argmax(axis=0)


def _is_one_hot(scores: NDArray[Any]) -> bool:
    return bool(scores.min() == 0 and scores.max() == 1 and (np.count_nonzero(scores, axis=0) == 1).all())


def _looks_like_classes(scores: NDArray[Any]) -> bool:
    """Whether these floats are all classes, go beyond a probability, and leave a cell without a winner."""
    if not (scores.min() >= 0 and 1 < scores.max() < len(CLASSES) and (scores == scores.round()).all()):
        return False
    return np.count_nonzero(scores == scores.max(axis=0)) > scores[0].size
