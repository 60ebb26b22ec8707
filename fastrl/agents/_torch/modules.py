"""A built-in network's weights into a torch module for the user, and out of one of theirs."""

import numpy as np
import torch
from torch import nn

from fastrl._core.tensors import to_numpy
from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._torch.networks import BuiltIn, Stack

_HARMLESS = (nn.Dropout, nn.Flatten, nn.Identity, nn.Module, nn.ModuleDict, nn.ModuleList, nn.Sequential)


def make_module(architecture: Architecture, weights: Weights) -> nn.Module:
    module = BuiltIn(architecture, weights)
    if "log_std" in weights:
        module.register_buffer("log_std", torch.tensor(weights["log_std"]))
    return module


def read_module(name: str, module: nn.Module, architecture: Architecture) -> tuple[Weights, set[str]]:
    """The module's layers in their order, under the names of `architecture`, and the activations it shows."""
    tensors, activations = [], set()
    for part in module.modules():
        if isinstance(part, nn.ParameterDict) and set(part) == {"weight", "bias"}:
            tensors += [part["weight"], part["bias"]]
        elif isinstance(part, nn.Linear | nn.Conv2d):
            tensors += [part.weight, torch.zeros(len(part.weight)) if part.bias is None else part.bias]
        elif isinstance(part, Stack):
            activations.add(part.activation.__name__)
        elif isinstance(part, nn.ReLU | nn.Tanh):
            activations.add("relu" if isinstance(part, nn.ReLU) else "tanh")
        elif type(part).__module__.startswith("torch.nn.") and type(part) not in _HARMLESS:
            raise ValueError(
                f"{name} must be made of linear layers and ReLU or Tanh, got {type(part).__name__}."
            )
    keys = list(architecture.shapes())
    if len(tensors) != len(keys):
        raise ValueError(f"{name} must have {len(keys) // 2} layers with weights, got {len(tensors) // 2}.")
    found = dict(zip(keys, tensors, strict=True))
    if isinstance(log_std := getattr(module, "log_std", None), torch.Tensor):
        found["log_std"] = log_std.flatten()
    return {key: np.array(to_numpy(name, x), np.float32, order="C") for key, x in found.items()}, activations
