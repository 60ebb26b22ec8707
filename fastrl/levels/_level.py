"""`Level`: a grid of characters that never changes."""

from collections.abc import Iterable, Mapping
from itertools import islice
from math import prod
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_int, describe, is_iterable
from fastrl._core.levels.simulator import MAX_HEIGHT, MAX_WIDTH
from fastrl._core.memory import check_fits
from fastrl._util.text import normalise
from fastrl.levels._parsing import split_levels, unknown_is_air
from fastrl.levels._tiles import Tiles, check_size, from_classes, to_classes

SEGMENT_WIDTH = 16
_LONGEST_TEXT = 2 * MAX_HEIGHT * MAX_WIDTH


class Level:
    """A level, from its text: one line for each row and one character for each cell.

    Blank lines, spaces around a row, a byte-order mark and the kind of line end make no difference. A level
    has at most 128 rows and 65,536 columns. `x`, which marks a path in the VGLC, reads as air.

    Args:
        text: The rows, from the top.
        unknown: "error" refuses a character that is no tile; "air" reads it as `-`.

    >>> level = Level("--o-\\nXX-X")
    >>> print(level[2:] + level[:1])
    o--
    -XX
    """

    __slots__ = ("_tiles",)
    __iter__ = None  # or Python would iterate through __getitem__

    def __init__(self, text: str, *, unknown: str = "error") -> None:
        self._tiles = _parse("text", text, unknown_is_air(unknown))

    @classmethod
    def from_array(cls, array: Any) -> "Level":
        """A generator's output: (H, W) classes from 0 to 20, or one-hot or other scores for the 21 classes.

        Scores are (21, H, W) or (H, W, 21), and the highest wins; integers must be one-hot. Ground above row
        14 becomes stair blocks, and platforms grow stalks.
        """
        return from_tiles(from_classes("array", array))

    @classmethod
    def join(cls, levels: "Levels") -> "Level":
        """Levels of one height, side by side."""
        parts = as_levels("levels", levels, at_least=1)
        check_heights("levels", parts)
        check_size("The joined level", parts[0].height, sum(part.width for part in parts))
        return from_tiles(np.concatenate([part.tiles for part in parts], axis=1))

    @property
    def tiles(self) -> Tiles:
        """The (H, W) ASCII codes, read-only."""
        return self._tiles.view()

    @property
    def height(self) -> int:
        return self._tiles.shape[0]

    @property
    def width(self) -> int:
        return self._tiles.shape[1]

    def to_array(self) -> NDArray[np.int64]:
        """The (H, W) classes. A tile without a class of its own gets that of the most similar one."""
        return to_classes(self._tiles)

    def segments(self) -> list["Level"]:
        """Pieces of 16 columns, from the left. The last may be narrower."""
        return [self[start : start + SEGMENT_WIDTH] for start in range(0, self.width, SEGMENT_WIDTH)]

    @overload
    def __getitem__(self, key: slice | tuple[slice, slice]) -> "Level": ...
    @overload
    def __getitem__(self, key: tuple[int, int]) -> str: ...
    def __getitem__(self, key: Any) -> "Level | str":
        """`level[a:b]` takes columns, `level[a:b, c:d]` rows and columns, and `level[r, c]` a character."""
        pair = (slice(None), key) if isinstance(key, slice) else key
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise TypeError(f"A level's index must be a slice of columns or a pair, got {describe(key)}.")
        if not all(isinstance(part, slice) for part in pair):
            row = as_int("row", pair[0], -self.height, self.height - 1)
            return chr(self._tiles[row, as_int("column", pair[1], -self.width, self.width - 1)])
        tiles = self._tiles[pair]
        check_size("A slice of a level", *tiles.shape)
        return from_tiles(tiles)

    def __add__(self, other: "Level") -> "Level":
        return Level.join([self, other]) if isinstance(other, Level) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return np.array_equal(self._tiles, other._tiles) if isinstance(other, Level) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._tiles.tobytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return Level, (str(self),)

    def __str__(self) -> str:
        return b"\n".join(row.tobytes() for row in self._tiles).decode()

    def __repr__(self) -> str:
        return f"<Level of {self.height} rows and {self.width} columns>"


Levels: TypeAlias = Iterable[Level | str | NDArray[Any]]  # or one array, whose first axis runs over levels


def from_tiles(tiles: Tiles) -> Level:
    """A level around tiles that are known to be valid, and that nobody else writes to."""
    level = object.__new__(Level)
    level._tiles = tiles if tiles.strides[1] == 1 else np.ascontiguousarray(tiles)
    level._tiles.flags.writeable = False
    return level


def _parse(name: str, text: object, as_air: bool = False) -> Tiles:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a level's text, got {describe(text)}. For a file, use read_levels.")
    if len(text) > _LONGEST_TEXT:
        raise ValueError(
            f"{name} must have at most {MAX_HEIGHT} rows and {MAX_WIDTH:,} columns, "
            f"got {len(text):,} characters."
        )
    if text.endswith((".lvl", ".lvls", ".txt")) and "\n" not in text:
        raise ValueError(f"{name} must be a level's text, got {describe(text)}. For a file, use read_levels.")
    first, *more = islice(split_levels(name, normalise(text)), 2)
    if more:
        raise ValueError(
            f"{name}, line {more[0].line}, column 1: expected one level, got several. Use read_levels."
        )
    return first.tiles(as_air)


def as_level(name: str, value: object) -> Level:
    if isinstance(value, Level):
        return value
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a Level or a level's text, got {describe(value)}.")
    return from_tiles(_parse(name, value))


def as_levels(name: str, values: object, *, at_least: int = 0) -> list[Level]:
    if isinstance(values, str | bytes | Level | Mapping) or not is_iterable(values):
        raise TypeError(f"{name} must be a list of levels, got {describe(values)}.")
    if shape := tuple(getattr(values, "shape", ())):
        check_fits(f"{name} of shape {shape}", prod(shape))
    levels = [as_member(f"{name}[{index}]", value) for index, value in enumerate(values)]
    if len(levels) < at_least:
        raise ValueError(f"{name} must hold at least {at_least}, got {len(levels)}.")
    return levels


def as_member(name: str, value: object) -> Level:
    return from_tiles(from_classes(name, value)) if getattr(value, "ndim", 0) else as_level(name, value)


def check_heights(name: str, levels: Iterable[Level]) -> None:
    heights = sorted({level.height for level in levels})
    if len(heights) > 1:
        raise ValueError(f"{name} must have one height, got {heights[0]} and {heights[-1]} rows.")
