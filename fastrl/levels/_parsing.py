"""Level text to tiles, with errors that give the line and column."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastrl._core.checks import as_choice
from fastrl._core.levels.simulator import MAX_HEIGHT, MAX_WIDTH
from fastrl.levels._tiles import CHARACTERS, Tiles

_SEPARATOR = re.compile(r"\n[^\S\n]*;[^\S\n]*(?=\n|\Z)")
_ROW = re.compile(r"\S[^\n]*")
_PATH_MARK = "x"  # the player's path in the VGLC's annotated levels, which is air
_UNKNOWN = re.compile(f"[^{re.escape(CHARACTERS)}]")
_KNOWN = CHARACTERS.encode()
UNKNOWN_MODES = ("error", "air")


def unknown_is_air(unknown: str) -> bool:
    return as_choice("unknown", unknown, UNKNOWN_MODES) == "air"


@dataclass(frozen=True)
class LevelText:
    """The text of one level. It begins with a line break, the one that ends line `line` of `source`."""

    source: str
    line: int
    text: str

    def error(self, position: int, problem: str) -> ValueError:
        line = self.line + self.text.count("\n", 0, position)
        column = position - self.text.rfind("\n", 0, position)
        return ValueError(f"{self.source}, line {line}, column {column}: {problem}.")

    def tiles(self, as_air: bool) -> Tiles:
        rows: list[bytes] = []
        for match in _ROW.finditer(self.text):
            # A space is not a tile, so indentation can be dropped, unless it was asked to be air.
            start = self.text.rfind("\n", 0, match.start()) + 1 if as_air else match.start()
            row = self.text[start : match.end()].rstrip().replace(_PATH_MARK, "-")
            if len(rows) == MAX_HEIGHT:
                raise self.error(
                    start, f"a level has at most {MAX_HEIGHT} rows; put a line with ; between two"
                )
            if len(row) > MAX_WIDTH:
                raise self.error(start + MAX_WIDTH, f"a level has at most {MAX_WIDTH:,} columns")
            codes = self._codes(start, row, as_air)
            if rows and len(row) != len(rows[0]):
                problem = f"expected {len(rows[0])} columns, as in the level's first row, got {len(row)}"
                raise self.error(start + min(len(row), len(rows[0])), problem)
            rows.append(codes)
        if not rows:
            raise ValueError(f"{self.source}, line {self.line + 1}, column 1: the level is empty.")
        return np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), -1)

    def _codes(self, start: int, row: str, as_air: bool) -> bytes:
        if row.isascii() and not (codes := row.encode()).translate(None, _KNOWN):
            return codes
        if not as_air and (unknown := _UNKNOWN.search(row)):
            raise self.error(start + unknown.start(), f"unknown character {unknown.group()!r}")
        return _UNKNOWN.sub("-", row).encode()


def split_levels(source: str, text: str) -> Iterator[LevelText]:
    """The levels of a text whose line ends are "\\n". A separator after the last is allowed."""
    text = "\n" + text
    start = line = 0
    for separator in _SEPARATOR.finditer(text):
        yield LevelText(source, line, text[start : separator.start()])
        line += text.count("\n", start, separator.end())
        start = separator.end()
    if not start or _ROW.search(text, start):
        yield LevelText(source, line, text[start:])
