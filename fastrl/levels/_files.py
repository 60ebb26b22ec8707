"""Files of levels: `.lvl` and VGLC text with one, and `.lvls` with a line `;` between several."""

import os
from pathlib import Path
from typing import Literal, overload

from fastrl._core.checks import as_bool
from fastrl._util.files import StrPath, atomic_write
from fastrl._util.text import read_text
from fastrl.levels._level import Level, Levels, as_levels, from_tiles
from fastrl.levels._parsing import split_levels, unknown_is_air

_MAX_BYTES = 128 << 20
_MAX_LEVELS = 200_000


@overload
def read_levels(path: StrPath, *, unknown: str = ..., return_errors: Literal[False] = ...) -> list[Level]: ...
@overload
def read_levels(path: StrPath, *, unknown: str = ..., return_errors: bool) -> list[Level | ValueError]: ...
def read_levels(
    path: StrPath, *, unknown: str = "error", return_errors: bool = False
) -> list[Level] | list[Level | ValueError]:
    """The levels of a text file of at most 128 MiB and 200,000 levels, whatever its name ends in.

    Args:
        path: The file.
        unknown: "error" refuses a character that is no tile; "air" reads it as `-`.
        return_errors: Put a bad level's error in its place in the list, instead of raising it.

    Raises:
        ValueError: With the file, line and column, for ragged rows, an unknown character or an empty level.
    """
    as_air, return_errors = unknown_is_air(unknown), as_bool("return_errors", return_errors)
    text = read_text(path, max_bytes=_MAX_BYTES)
    if text.count(";") > _MAX_LEVELS:
        raise ValueError(f"{os.fspath(path)}: a file holds at most {_MAX_LEVELS:,} levels.")
    levels: list[Level | ValueError] = []
    for part in split_levels(os.fspath(path), text):
        try:
            levels.append(from_tiles(part.tiles(as_air)))
        except ValueError as error:
            if not return_errors:
                raise
            levels.append(error.with_traceback(None))
    return levels


def write_levels(path: StrPath, levels: Levels) -> None:
    """Write a `.lvls` file, or with one level a `.lvl` file. It replaces `path` only once it is whole.

    Raises:
        ValueError: `read_levels` would refuse the file, for over 128 MiB or 200,000 levels.
    """
    checked = as_levels("levels", levels, at_least=1)
    size = sum(level.height * (level.width + 1) for level in checked) + len(";\n") * (len(checked) - 1)
    if len(checked) > _MAX_LEVELS or size > _MAX_BYTES:
        raise ValueError(
            f"levels must fit in a file of at most {_MAX_LEVELS:,} levels and {_MAX_BYTES:,} bytes, got "
            f"{len(checked):,} levels and {size:,} bytes. Split them over several files."
        )
    with atomic_write(path) as file:
        for index, level in enumerate(checked):
            file.write(f";\n{level}\n".encode() if index else f"{level}\n".encode())


def example_levels() -> dict[str, Level]:
    """The levels that come with fastrl, by name. All have one size, and all but "chasm" can be won."""
    files = sorted(Path(__file__).with_name("data").glob("*.lvl"))
    return {file.stem: read_levels(file)[0] for file in files}
