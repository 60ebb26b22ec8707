"""A user's own module: checking it, and moving weights into and out of it."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from fastrl._core.checks import describe
from fastrl._core.tensors import to_numpy, to_tensor
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Array, Weights, section
from fastrl.agents._nn.torch.modules import MLP

PREFIX = "network."  # of its weights in a policy
_HARMLESS = (nn.Dropout, nn.Flatten, nn.Identity, nn.Module, nn.ModuleDict, nn.ModuleList, nn.Sequential)


class FrozenModule:
    """A copy of the user's module with a policy's weights. Gives (B, A) logits, means or Q-values."""

    def __init__(self, architecture: Architecture, weights: Weights, network: nn.Module) -> None:
        self.module = copy.deepcopy(as_module(network)).eval()
        self._has_critic = architecture.head.has_critic
        self._device = next(self.module.parameters(), torch.empty(0)).device
        try:
            load_weights(self.module, weights, PREFIX)
        except RuntimeError as error:
            raise ValueError(f"network must have the saved policy's weights and shapes. {error}") from None
        check_module(self.module, architecture, self._device)

    def __call__(self, obs: Array) -> Array:
        with torch.no_grad():
            output = self.module(as_input(obs, self._device))
        return to_numpy("the network's output", output[0] if self._has_critic else output)


def as_module(network: object) -> nn.Module:
    if not isinstance(network, nn.Module):
        raise TypeError(f"network must be a torch.nn.Module, got {describe(network)}.")
    return network


def check_module(network: nn.Module, architecture: Architecture, device: torch.device) -> None:
    """Refuse a module that does not fit the environment and the algorithm."""
    obs = torch.zeros(2, *architecture.input_shape, dtype=torch.float32, device=device)
    try:
        with torch.no_grad():
            output = network(obs)
    except RuntimeError as error:
        raise ValueError(
            f"network must accept float32 observations of shape {tuple(obs.shape)}: {error}"
        ) from error
    shape = (2, architecture.actions.size)
    if architecture.head.has_critic:
        expected = f"a pair of tensors with shapes {shape} and (2,)"
        fits = _shapes(output) in ([shape, (2,)], [shape, (2, 1)])
    else:
        expected, fits = f"action values of shape {shape}", _shapes(output) == shape
    if not fits:
        raise ValueError(f"network must return {expected} for a batch of 2, got {_shapes(output)}.")


def _shapes(output: object) -> object:
    if isinstance(output, list | tuple):
        return [_shapes(item) for item in output]
    return tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__


def as_input(obs: Array, device: torch.device) -> Tensor:
    tensor = to_tensor(obs, device)
    return tensor if tensor.dtype is torch.float32 else tensor.float()


def weights_of(module: nn.Module, prefix: str) -> Weights:
    return {prefix + name: np.array(to_numpy(name, x), order="C") for name, x in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Weights, prefix: str) -> None:
    """The inverse of `weights_of`."""
    module.load_state_dict({name: torch.from_numpy(x) for name, x in section(prefix, weights).items()})


def read_layers(name: str, module: nn.Module, architecture: Architecture) -> tuple[Weights, set[str]]:
    """The module's layers in their order, under the names of `architecture`, and the activations it shows."""
    tensors, activations = [], set()
    for part in module.modules():
        if isinstance(part, nn.Linear | nn.Conv2d):
            tensors += [part.weight, torch.zeros(len(part.weight)) if part.bias is None else part.bias]
        elif isinstance(part, MLP):
            activations.add(part.activation)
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
    if isinstance(log_std := getattr(module, "log_std", None), Tensor):
        found["log_std"] = log_std.flatten()
    return {key: np.array(to_numpy(name, x), np.float32, order="C") for key, x in found.items()}, activations
