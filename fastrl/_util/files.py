"""Writing files so that a reader finds the old content or the new, never a part."""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import BinaryIO

from fastrl._core.checks import describe

StrPath = str | os.PathLike[str]

_PARTIAL = ".partial"
_SLOTS = 16  # how many unused names of partial files in a row end the search for abandoned ones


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
    """Open a file that takes the place of `path` only once the block has ended without an error.

    An `OSError` in writing names `path`. The partial files of killed writes to `path` are removed.
    """
    target = as_path("path", path).resolve()
    if target.exists() and not target.is_file():
        kind = IsADirectoryError if target.is_dir() else OSError
        raise kind(f"path must name a regular file, got {str(path)!r}.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"path must be in a folder that exists, got {str(path)!r}.")
    try:
        _remove_abandoned(target)  # first too, since they may be what fills the disk
        with _new_partial(target) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if not _has_its_name(file):
                raise OSError("Another program removed the file while it was being written")
            os.replace(file.name, target)
    except OSError as error:
        if error.filename is not None and not str(error.filename).endswith(_PARTIAL):
            raise  # about another file, which the block used
        if error.errno is None:
            raise OSError(f"{error}: {os.fspath(path)!r}") from error
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        _remove_abandoned(target)


def _partial_paths(target: Path) -> Iterator[str]:
    """The names for partial files, in a fixed order, so that finding them needs no listing of the folder."""
    prefix, first = target.with_name(f".{target.name[:50]}"), zlib.crc32(os.fsencode(target.name))
    return (f"{prefix}.{number:08x}{_PARTIAL}" for number in count(first))


@contextmanager
def _new_partial(target: Path) -> Iterator[BinaryIO]:
    """A new file, locked while it is open. The system drops the lock if the process is killed."""
    for path in _partial_paths(target):
        try:
            file = open(path, "xb")  # noqa: SIM115
        except FileExistsError:
            continue
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:  # another write took it for abandoned, and is removing it
                continue
            except OSError:  # a file system without locks, where no file counts as abandoned
                pass
            if not _has_its_name(file):
                continue
            try:
                yield file
                return
            finally:
                if _has_its_name(file):
                    os.unlink(path)


def _remove_abandoned(target: Path) -> None:
    unused = 0
    for path in _partial_paths(target):
        if not os.path.isfile(path):
            if (unused := unused + 1) == _SLOTS:
                return
            continue
        unused = 0
        with suppress(OSError), open(path, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _has_its_name(file):
                os.unlink(path)


def _has_its_name(file: BinaryIO) -> bool:
    """False once the file is renamed or removed, after which another write may take the name."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
    except FileNotFoundError:
        return False
