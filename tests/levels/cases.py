"""Levels for tests: drawn, random, and those of the reference data."""

import gzip
import json
from functools import cache

import numpy as np
from hypothesis import strategies as st

from fastrl.levels import Level, read_levels

EVERY_TILE = "X#DSQ!C@?UL12%|otT<>[]Bb*gEkrKRyGY"
seeds = st.integers(0, 2**32 - 1)


def flat(width, *marks, height=16):
    """Two rows of ground. Each mark is (row, column, text), with / between the rows of its text."""
    rows = [["-" if row < height - 2 else "X"] * width for row in range(height)]
    for row, column, text in marks:
        for offset, line in enumerate(text.split("/")):
            rows[row + offset][column : column + len(line)] = line
    return Level("\n".join(map("".join, rows)))


def gap(column, width):
    return 14, column, f"{'-' * width}/{'-' * width}"


def wall(column, height):
    return 14 - height, column, "/".join("#" * height)


def noise(rng, height, width, density=0.2, tiles=EVERY_TILE):
    cells = np.where(rng.random((height, width)) < density, rng.choice(list(tiles), (height, width)), "-")
    return Level("\n".join(map("".join, cells)))


def arena(rng):
    """A level of any shape that is mostly floored, and strewn with a few kinds of tile."""
    height, width = rng.choice([1, 3, 14, 16, 16, 16, 30, 45]), rng.choice([1, 5, 17, 30, 60])
    tiles = rng.choice([EVERY_TILE, "SSk@Kr1o", "tttT<>[]g", "B*b%oY", "kkkS?U", "ooooo2L"])
    cells = np.array(
        [list(row) for row in str(noise(rng, height, width, rng.uniform(0, 0.25), tiles)).split()]
    )
    cells[-1, rng.random(width) < 0.9] = "X"
    for marker in "MMF":
        if rng.random() < 0.3:
            cells[rng.integers(height), rng.integers(width)] = marker
    return Level("\n".join(map("".join, cells)))


def mashing(rng, frames):
    """Buttons held for a few frames at a time, more often right than left."""
    masks = (rng.random((frames, 5)) < (0.25, 0.7, 0.1, 0.5, 0.5)) @ (1, 2, 4, 8, 16)
    return masks.repeat(rng.integers(1, 9, frames))[:frames]


@cache
def expected(folder, name):
    with (gzip.open if name.endswith(".gz") else open)(folder / "mario" / "expected" / name, "rb") as file:
        return json.load(file)


_read = cache(read_levels)


def reference_level(folder, reference):
    """A level by its name in the reference data, or the piece {"level": name, "cols": [start, stop]}."""
    if isinstance(reference, dict):
        return reference_level(folder, reference["level"])[slice(*reference["cols"])]
    name, _, index = reference.partition("#")
    return _read(folder / "mario" / "levels" / name)[int(index or 0)]
