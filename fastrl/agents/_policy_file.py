"""The policy file: safetensors, with a JSON description and a checksum in its metadata."""

from pathlib import Path
from typing import Any

import numpy as np

from fastrl._util.files import StrPath
from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._spaces import Actions, Observations
from fastrl.agents._tensor_file import DAMAGE, read_tensors, write_tensors

FILE_NAME = "policy.safetensors"
VERSION = 1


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
        "frame_stack": architecture.frame_stack,
    }
    write_tensors(path, "policy", description, weights)


def read_policy(path: Path) -> tuple[Architecture, Weights]:
    name = repr(str(path))
    if not path.is_file():
        raise FileNotFoundError(f"path must name a policy file, but there is no such file as {name}.")
    description, weights = read_tensors(path, "policy", VERSION)
    try:
        return _checked(description, weights), weights
    except DAMAGE as error:
        raise ValueError(f"{name} is a damaged policy file: {error}") from None


def _checked(description: dict[str, Any], weights: Weights) -> Architecture:
    architecture = Architecture(
        description["kind"],
        description["head"],
        tuple(description["hidden"]),
        tuple(description["value_hidden"]),
        description["activation"],
        Observations(description["observations"]),
        Actions(description["actions"]),
        description.get("frame_stack", 1),
    )
    if architecture.kind != "custom":
        for key, shape in architecture.shapes().items():
            if key not in weights or weights[key].shape != shape or weights[key].dtype != np.float32:
                raise ValueError(f"it lacks the float32 weight {key} of shape {shape}.")
    return architecture
