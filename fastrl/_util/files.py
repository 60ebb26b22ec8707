"""Writing files so that a reader finds the old content or the new, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from fastrl._core.checks import describe

StrPath = str | os.PathLike[str]


def as_path(name: str, value: StrPath) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a string or a path, got {type(value).__name__}.")
    text = os.fsdecode(value)
    try:
        encoded = os.fsencode(text)
    except UnicodeEncodeError:
        encoded = b""
    if not encoded or b"\0" in encoded:
        raise ValueError(f"{name} must be a path that a file can have, got {describe(text)}.")
    return Path(text)


def make_folder(name: str, path: Path) -> list[Path]:
    """Make the folder and its parents where they are missing, and return those, the innermost first."""
    missing = list(takewhile(lambda each: not each.exists(), (path, *path.parents)))
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        kind = NotADirectoryError if isinstance(error, FileExistsError) else type(error)
        reason = "a file is in the way" if kind is NotADirectoryError else error.strerror
        raise kind(f"{name} must be a folder, got {str(path)!r}: {reason}.") from None
    return missing


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once the block has ended without an error."""
    target = as_path("path", path).resolve()
    if target.exists() and not target.is_file():
        kind = IsADirectoryError if target.is_dir() else OSError
        raise kind(f"path must name a regular file, got {str(path)!r}.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"path must be in a folder that exists, got {str(path)!r}.")
    partial = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
