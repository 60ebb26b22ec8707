"""Safetensors files with a JSON description, a version and a checksum in their metadata."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fastrl._util.files import StrPath, atomic_write
from fastrl.agents._spaces import Array

# What code raises on content that is not what it claims to be.
DAMAGE = (AttributeError, LookupError, OverflowError, RuntimeError, TypeError, ValueError)


def write_tensors(path: StrPath, kind: str, description: dict[str, Any], arrays: dict[str, Array]) -> None:
    """`description` has the format's `version`."""
    text = json.dumps(description | {"crc32": _checksum(description, arrays)})
    with atomic_write(path) as file:
        file.write(save(arrays, metadata={f"fastrl.{kind}": text}))


def read_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, Array]]:
    name = repr(str(path))
    try:
        with safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})[f"fastrl.{kind}"])
            found = description["version"]
            keys = file.keys() if found == version else []
            arrays = {key: np.array(file.get_tensor(key)) for key in keys}
    except (*DAMAGE, SafetensorError):
        raise ValueError(f"{name} is not a fastrl {kind} file, or is damaged or cut short.") from None
    if found != version:
        raise ValueError(
            f"{name} has {kind} format version {found!r:.20}; this fastrl reads version {version}."
        )
    if description.pop("crc32", None) != _checksum(description, arrays):
        raise ValueError(f"{name} is a damaged {kind} file: its checksum does not match its content.")
    return description, arrays


def _checksum(description: dict[str, Any], arrays: dict[str, Array]) -> int:
    """CRC-32 of the description, then of each array's name, dtype, shape and bytes, in order of name."""
    crc = zlib.crc32(json.dumps(description, sort_keys=True).encode())
    for key, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{key} {array.dtype} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.tobytes(), crc)
    return crc
