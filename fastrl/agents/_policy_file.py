"""The policy file: safetensors, with a JSON description and a checksum in its metadata."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fastrl._files import StrPath, atomic_write
from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._spaces import Actions, Observations

FILE_NAME = "policy.safetensors"
VERSION = 1
_KEY = "fastrl.policy"


def write_policy(path: StrPath, architecture: Architecture, weights: Weights) -> None:
    description = {
        "version": VERSION,
        "kind": architecture.kind,
        "head": architecture.head,
        "hidden": architecture.hidden,
        "value_hidden": architecture.value_hidden,
        "activation": architecture.activation,
        "observations": architecture.observations.parts,
        "actions": architecture.actions.layout,
    }
    description["crc32"] = _checksum(description, weights)
    with atomic_write(path) as file:
        file.write(save(weights, metadata={_KEY: json.dumps(description)}))


def read_policy(path: Path) -> tuple[Architecture, Weights]:
    name = repr(str(path))
    if not path.is_file():
        raise FileNotFoundError(f"path must name a policy file, but there is no such file as {name}.")
    try:
        with safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})[_KEY])
            version = description["version"]
            names = file.keys() if version == VERSION else []
            weights = {key: np.array(file.get_tensor(key)) for key in names}
    except (AttributeError, KeyError, RecursionError, SafetensorError, TypeError, ValueError):
        raise ValueError(f"{name} is not a fastrl policy file, or is damaged or cut short.") from None
    if version != VERSION:
        raise ValueError(
            f"{name} has policy format version {version!r:.20}; this fastrl reads version {VERSION}."
        )
    try:
        return _checked(description, weights), weights
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{name} is a damaged policy file: {error}") from None


def _checked(description: dict[str, Any], weights: Weights) -> Architecture:
    if description.pop("crc32") != _checksum(description, weights):
        raise ValueError("its checksum does not match its content.")
    architecture = Architecture(
        description["kind"],
        description["head"],
        tuple(description["hidden"]),
        tuple(description["value_hidden"]),
        description["activation"],
        Observations(description["observations"]),
        Actions(description["actions"]),
    )
    if architecture.kind != "custom":
        for key, shape in architecture.shapes().items():
            if key not in weights or weights[key].shape != shape or weights[key].dtype != np.float32:
                raise ValueError(f"it lacks the float32 weight {key} of shape {shape}.")
    return architecture


def _checksum(description: dict[str, Any], weights: Weights) -> int:
    """CRC-32 of the description, then of each weight's name, dtype, shape and bytes, in order of name."""
    crc = zlib.crc32(json.dumps(description, sort_keys=True).encode())
    for key, array in sorted(weights.items()):
        crc = zlib.crc32(f"{key} {array.dtype} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.tobytes(), crc)
    return crc
