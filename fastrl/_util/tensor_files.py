"""Safetensors files with a JSON description, a version and a checksum in their metadata."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fastrl._util.files import StrPath, atomic_write
from fastrl._util.formats import Format

Description = dict[str, Any]
Arrays = dict[str, NDArray[Any]]
TensorFormat = Format[tuple[Description, Arrays]]

# What code raises on content that is not what it claims to be.
_DAMAGE = (AttributeError, LookupError, OverflowError, RuntimeError, TypeError, ValueError)


def write_tensors(path: StrPath, kind: TensorFormat, description: Description, arrays: Arrays) -> None:
    description = {"version": kind.version, **description}
    text = json.dumps(description | {"crc32": _checksum(description, arrays)})
    with atomic_write(path) as file:
        file.write(save(arrays, metadata={f"fastrl.{kind.name}": text}))


def read_tensors(path: Path, kind: TensorFormat) -> tuple[Description, Arrays]:
    """The file's content, upgraded to the current version."""
    name = repr(str(path))
    try:  # through a descriptor, since safetensors takes only UTF-8 names
        with open(path, "rb") as opened, safe_open(f"/dev/fd/{opened.fileno()}", "numpy") as file:
            description = json.loads((file.metadata() or {})[f"fastrl.{kind.name}"])
            found = description["version"]
            keys = file.keys() if found <= kind.version else []
            arrays = {key: np.array(file.get_tensor(key)) for key in keys}
    except (*_DAMAGE, SafetensorError):
        raise ValueError(f"{name} is not a fastrl {kind.name} file, or is damaged or cut short.") from None
    version = kind.check(name, found)
    with blaming(path, kind.name):
        if description.pop("crc32", None) != _checksum(description, arrays):
            raise ValueError("its checksum does not match its content.")
        return kind.upgrade((description, arrays), version)


@contextmanager
def blaming(path: Path, kind: str) -> Iterator[None]:
    """Reports an error in the block as damage to the file whose content it was using."""
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{str(path)!r} is a damaged {kind} file: {error}") from error


def _checksum(description: Description, arrays: Arrays) -> int:
    """CRC-32 of the description, then of each array's name, dtype, shape and bytes, in order of name."""
    crc = zlib.crc32(json.dumps(description, sort_keys=True).encode())
    for key, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{key} {array.dtype} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.tobytes(), crc)
    return crc
