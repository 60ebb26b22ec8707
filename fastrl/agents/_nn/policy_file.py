"""The policy file: a network's weights, with its architecture as the description."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fastrl._core.checks import as_bool, as_floats, check_shape
from fastrl._spaces import action_from_json, action_to_json, from_parts, to_parts
from fastrl._util.files import StrPath, as_path
from fastrl._util.tensor_files import Arrays, Description, TensorFormat
from fastrl.agents._nn.architecture import Architecture, Head
from fastrl.agents._nn.arrays import Array
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder

FILE_NAME = "policy.safetensors"


def _to_version_2(content: tuple[Description, Arrays]) -> tuple[Description, Arrays]:
    description, weights = content
    added = {"frame_stack": 1, "blank_padding": False, "masked": False, "action_scaling": None, "rank": None}
    added["normalized"] = False
    return added | {"action_dtype": description["actions"].get("dtype", "int64")} | description, weights


FORMAT = TensorFormat("policy", [_to_version_2])


def find_policy(path: StrPath) -> Path:
    """The file itself, or the one in a run's folder."""
    file = as_path("path", path)
    if file.is_dir():
        file /= FILE_NAME
    if not file.is_file():
        raise FileNotFoundError(f"path must name a policy file, but there is no such file as {str(file)!r}.")
    return file


def to_description(architecture: Architecture) -> Description:
    actions = architecture.actions
    actor, critic = architecture.actor, architecture.critic or architecture.actor
    return {
        "kind": architecture.kind,
        "head": architecture.head.value,
        "hidden": actor.widths[1:-1] if actor else (),
        "value_hidden": critic.widths[1:-1] if critic else (),
        "activation": actor.activation if actor else "relu",
        "observations": to_parts(architecture.observations.space),
        "actions": action_to_json(actions.space),
        "frame_stack": architecture.frame_stack,
        "blank_padding": architecture.observations.blank_padding,
        "normalized": architecture.normalized,
        "masked": actions.masked,
        "action_dtype": str(actions.space.dtype),
        "action_scaling": None if actions.scaling is None else actions.scaling.tolist(),
    }


def from_description(description: Description) -> Architecture:
    observations = ObsEncoder(from_parts(description["observations"]))
    observations.blank_padding = as_bool("blank_padding", description["blank_padding"])
    space, dtype = action_from_json(description["actions"]), np.dtype(description["action_dtype"])
    actions = ActionDecoder(
        replace(space, dtype=dtype) if dtype.kind in "iu" and space.limits is None else space
    )
    actions.masked = as_bool("masked", description["masked"])
    actions.scaling = as_scaling(description["action_scaling"], actions)
    architecture = Architecture(observations, actions, Head(description["head"]), description["frame_stack"])
    architecture = replace(architecture, normalized=as_bool("normalized", description["normalized"]))
    if description["kind"] == "custom":
        return architecture
    return architecture.with_layers(
        *(description[k] for k in ("kind", "hidden", "value_hidden", "activation"))
    )


def as_scaling(stored: object, actions: ActionDecoder) -> Array | None:
    if stored is None:
        return None
    scaling = as_floats("action_scaling", stored)
    check_shape("action_scaling", scaling, (2, actions.size))
    return scaling
