"""The checkpoint file: a NumPy .npz with a JSON header, written and read a chunk at a time.

docs/checkpoints.md describes the format.
"""

import json
import os
import re
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import prod
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastrl._util.files import StrPath, as_path, atomic_write
from fastrl._util.formats import Format


class Snapshot(NamedTuple):
    """What a checkpoint, a pickle or a `state_dict()` holds, and so what an upgrade step takes and returns.

    Attributes:
        kind: The name of the buffer's class.
        settings: Its arguments, as JSON. Empty for a `state_dict()`, which has none.
        state: Numbers and arrays. The arrays of a checkpoint are `StoredArray`s.
    """

    kind: str
    settings: Mapping[str, Any]
    state: Mapping[str, Any]


def _to_version_2(old: Snapshot) -> Snapshot:
    """A buffer of version 1 stored every step that it was given, and named a Dict's parts by their `repr`.

    That of `np.str_` or of an enum's member shows the plain key, which the settings have.
    """
    settings = old.settings
    if settings and old.kind in ("ReplayBuffer", "PrioritizedReplayBuffer", "VectorRolloutBuffer"):
        settings = {**settings, "autoreset": "SameStep"}
    wrapped = re.compile(r"\[(?:np\.str_\((.{1,999}?)\)|<[\w.|]{1,999}: (.{1,999}?)>)\]")
    state = {wrapped.sub(r"[\1\2]", k) if isinstance(k, str) else k: v for k, v in old.state.items()}
    return Snapshot(old.kind, settings, {"seeded": False, **state})


FORMAT: Format[Snapshot] = Format("buffer", [_to_version_2])
MAGIC = "fastrl-buffer"
HEADER = "header.json"
MAX_HEADER_BYTES = 1 << 24
CHUNK_BYTES = 1 << 18
MAX_DEFLATE_RATIO = 1032

# What zipfile, NumPy, json and our own checks raise on a file that is not what it claims to be.
_CORRUPTION = (
    ArithmeticError, AttributeError, EOFError, LookupError, RuntimeError, SyntaxError, TokenError, TypeError,
    ValueError, struct.error, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


class StoredArray:
    """An array in an open checkpoint, whose shape is known to agree with the bytes that the file has."""

    def __init__(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        self.archive, self.member = archive, member
        with archive.open(member) as file:
            self.shape, self.dtype = self._read_header(file)
            stored = member.file_size - file.tell()
        if not self.shape or min(self.shape) < 0 or prod(self.shape) * self.dtype.itemsize != stored:
            raise ValueError(f"{member.filename} claims the shape {self.shape}, but has {stored} bytes.")

    def _read_header(self, file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
        npy = np.lib.format
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read(file, max_header_size=1 << 16)  # all that `write` can have written
        if fortran_order or dtype.hasobject or dtype.itemsize == 0:
            raise ValueError(f"{self.member.filename} must hold plain values in C order.")
        return shape, dtype

    def chunks(self) -> Iterator[NDArray[Any]]:
        """The rows, in order. zipfile verifies the checksum along with the last of them."""
        row_bytes = prod(self.shape[1:]) * self.dtype.itemsize
        with self.archive.open(self.member) as file:
            self._read_header(file)
            for start, stop in _ranges(self.shape[0], row_bytes):
                data = file.read((stop - start) * row_bytes)
                yield np.frombuffer(data, self.dtype).reshape(stop - start, *self.shape[1:])


def chunks_of(array: NDArray[Any] | StoredArray) -> Iterator[NDArray[Any]]:
    """Consecutive rows of the array, a few hundred kilobytes at a time."""
    if isinstance(array, StoredArray):
        return array.chunks()
    return (array[start:stop] for start, stop in _ranges(len(array), array[:1].nbytes))


def _ranges(rows: int, row_bytes: int) -> Iterator[tuple[int, int]]:
    step = max(1, CHUNK_BYTES // max(row_bytes, 8))
    return ((start, min(start + step, rows)) for start in range(0, rows if row_bytes else 0, step))


def header_text(header: Mapping[str, Any]) -> str:
    text = json.dumps(header, indent=1)
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError(
            f"The buffer's spaces must fit in a header of {MAX_HEADER_BYTES} bytes, got {len(text)}. "
            "Describe a very large MultiDiscrete as a (shape, dtype) pair."
        )
    return text


def write(
    path: StrPath,
    kind: str,
    settings: Mapping[str, Any],
    state: Mapping[str, Any],
    verify: Callable[[], None] = lambda: None,
) -> None:
    """`verify` runs once the state has been read, and by raising leaves `path` as it was."""
    arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
    header = {
        "format": MAGIC,
        "version": FORMAT.version,
        "kind": kind,
        "settings": settings,
        "numbers": {key: value for key, value in state.items() if key not in arrays},
        "arrays": list(arrays),
    }
    text = header_text(header)
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), text)
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                descr = np.lib.format.dtype_to_descr(array.dtype)
                layout = {"descr": descr, "fortran_order": False, "shape": array.shape}
                np.lib.format.write_array_header_1_0(member, layout)
                for chunk in chunks_of(array):
                    member.write(np.ascontiguousarray(chunk).reshape(-1).view(np.uint8).data)
        verify()


@contextmanager
def read(path: StrPath, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Open a checkpoint as its settings and its state. An error in the block is blamed on the file."""
    name = str(as_path("path", path))
    status = os.stat(name)
    if not stat.S_ISREG(status.st_mode):
        error = IsADirectoryError if stat.S_ISDIR(status.st_mode) else OSError
        raise error(f"path must name a regular file, got {name!r}.")
    with open(name, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_members(archive, status.st_size)
                header = _read_header(archive, kind)
                arrays = {
                    key: StoredArray(archive, archive.getinfo(f"{key}.npy")) for key in header["arrays"]
                }
                yield dict(header["settings"]), header["numbers"] | arrays
        except _CORRUPTION as error:
            raise ValueError(f"{name!r} cannot be loaded as a {kind} checkpoint: {error}") from error
        except MemoryError as error:
            raise MemoryError(f"{name!r} cannot be loaded: {error}") from error


def _check_members(archive: zipfile.ZipFile, file_size: int) -> None:
    ratios = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: MAX_DEFLATE_RATIO}
    for member in archive.infolist():
        if member.compress_type not in ratios:
            raise ValueError(f"{member.filename} must be stored or deflated.")
        inside = member.header_offset >= 0 and member.header_offset + member.compress_size <= file_size
        if not inside or member.file_size > member.compress_size * ratios[member.compress_type]:
            raise ValueError(f"{member.filename} claims more bytes than the file has.")


def _read_header(archive: zipfile.ZipFile, kind: str) -> dict[str, Any]:
    if HEADER not in archive.namelist() or archive.getinfo(HEADER).file_size > MAX_HEADER_BYTES:
        raise ValueError(f"it has no {HEADER} of at most {MAX_HEADER_BYTES} bytes.")
    header = json.loads(archive.read(HEADER))
    if header.get("format") != MAGIC:
        raise ValueError("fastrl did not write it.")
    FORMAT.check("it", header["version"])
    if header["kind"] != kind:
        raise ValueError(f"it holds a {header['kind']}.")
    return header
