"""The policy file: a network's weights, with its architecture as the description."""

from pathlib import Path

from fastrl._spaces import action_from_json, action_to_json, from_parts, to_parts
from fastrl._util.files import StrPath, as_path
from fastrl._util.tensor_files import Description, TensorFormat
from fastrl.agents._nn.architecture import Architecture, Head
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder

FILE_NAME = "policy.safetensors"
FORMAT = TensorFormat("policy")


def find_policy(path: StrPath) -> Path:
    """The file itself, or the one in a run's folder."""
    file = as_path("path", path)
    if file.is_dir():
        file /= FILE_NAME
    if not file.is_file():
        raise FileNotFoundError(f"path must name a policy file, but there is no such file as {str(file)!r}.")
    return file


def to_description(architecture: Architecture) -> Description:
    actor, critic = architecture.actor, architecture.critic or architecture.actor
    return {
        "kind": architecture.kind,
        "head": architecture.head.value,
        "hidden": actor.widths[1:-1] if actor else (),
        "value_hidden": critic.widths[1:-1] if critic else (),
        "activation": actor.activation if actor else "relu",
        "observations": to_parts(architecture.observations.space),
        "actions": action_to_json(architecture.actions.space),
        "frame_stack": architecture.frame_stack,
    }


def from_description(description: Description) -> Architecture:
    architecture = Architecture(
        ObsEncoder(from_parts(description["observations"])),
        ActionDecoder(action_from_json(description["actions"])),
        Head(description["head"]),
        description.get("frame_stack", 1),
    )
    if description["kind"] == "custom":
        return architecture
    return architecture.with_layers(
        *(description[k] for k in ("kind", "hidden", "value_hidden", "activation"))
    )
