"""The built-in networks as torch modules, and the checks on a user's own."""

import copy
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear

from fastrl._core.checks import describe
from fastrl._core.tensors import to_numpy, to_tensor
from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._checkpoint import section
from fastrl.agents._images import Image
from fastrl.agents._spaces import Array

CUSTOM_PREFIX = "network."


def dueling(value: Tensor, advantages: Tensor) -> Tensor:
    """Action values from a (B, 1) state value and (B, A) advantages, which are centred first."""
    return advantages + (value - advantages.mean(1, keepdim=True))


def _layer(name: str, weights: Weights) -> nn.ParameterDict:
    return nn.ParameterDict({part: torch.tensor(weights[f"{name}.{part}"]) for part in ("weight", "bias")})


class Convolutions(nn.Module):
    """The features of one image, from (B, frames, columns) rows."""

    def __init__(self, name: str, image: Image, weights: Weights) -> None:
        super().__init__()
        self._image = image
        self._layers = []
        for index, (_, _, stride) in enumerate(image.layers):
            self.add_module(str(index), layer := _layer(f"{name}.{index}", weights))
            self._layers.append((layer["weight"], layer["bias"], stride))

    def forward(self, rows: Tensor) -> Tensor:
        image = self._image
        x = rows[:, :, image.columns].unflatten(2, image.shape).permute(image.axes).flatten(1, 2)
        x = x * image.scale
        for weight, bias, stride in self._layers:
            x = conv2d(x, weight, bias, stride).relu()
        return x.flatten(1)


class Stack(nn.Module):
    """Linear layers with an activation between them, without the cost of calling a module for each."""

    def __init__(self, name: str, architecture: Architecture, weights: Weights) -> None:
        super().__init__()
        self.activation = torch.relu if architecture.activation == "relu" else torch.tanh
        layers = []
        for index, _ in enumerate(pairwise(architecture.stacks()[name])):
            layer = _layer(f"{name}.{index}", weights)
            self.add_module(str(index), layer)
            layers.append((layer["weight"], layer["bias"]))
        *self._hidden, self._last = layers

    def forward(self, x: Tensor) -> Tensor:
        for weight, bias in self._hidden:
            x = self.activation(linear(x, weight, bias))
        return linear(x, *self._last)


class BuiltIn(nn.Module):
    """Returns action values, or with a critic the pair of scores and state values."""

    scores: Stack
    value: Stack

    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        super().__init__()
        self._head = architecture.head
        self._per_candidate = architecture.kind == "candidates"
        for name in architecture.stacks():
            self.add_module(name, Stack(name, architecture, weights))
        images, self._others = architecture.split_images()
        self._convolves = bool(images)
        self._frames = architecture.frame_stack
        self.images = nn.ModuleList(Convolutions(f"images.{i}", x, weights) for i, x in enumerate(images))

    def forward(self, obs: Tensor, mask: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        """With a `mask`, candidates that are not allowed go unscored, which saves most of the work."""
        if self._per_candidate:
            if mask is None:
                scores = self.scores.forward(obs).squeeze(2)
            else:
                scores = obs.new_zeros(mask.shape).masked_scatter(mask, self.scores.forward(obs[mask]))
            state = torch.cat((obs.mean(1), obs.amax(1)), 1)
        else:
            state = self._features(obs) if self._convolves else obs.flatten(1)
            scores = self.scores.forward(state)
        if self._head == "q":
            return scores
        if self._head != "dueling":
            return scores, self.value.forward(state)
        if self._per_candidate:
            return dueling(self.value.forward(state), scores)
        advantages, value = scores.split_with_sizes((scores.shape[1] - 1, 1), 1)
        return dueling(value, advantages)

    def _features(self, obs: Tensor) -> Tensor:
        rows = obs.reshape(len(obs), self._frames, -1)
        others = [rows[:, :, columns].flatten(1) for columns in self._others]
        return torch.cat([*(convolutions(rows) for convolutions in self.images), *others], 1)


def check_module(network: nn.Module, architecture: Architecture, device: torch.device) -> None:
    """Refuse a user's module that does not fit the environment and the algorithm."""
    obs = torch.zeros(2, *architecture.input_shape, device=device)
    try:
        with torch.no_grad():
            output = network(obs)
    except RuntimeError as error:
        raise ValueError(
            f"network must accept float32 observations of shape {tuple(obs.shape)}: {error}"
        ) from error
    scores = (2, architecture.actions.size)
    if architecture.has_critic:
        expected = f"a pair of tensors with shapes {scores} and (2,)"
        fits = _shapes(output) in ([scores, (2,)], [scores, (2, 1)])
    else:
        expected, fits = f"action values of shape {scores}", _shapes(output) == scores
    if not fits:
        raise ValueError(f"network must return {expected} for a batch of 2, got {_shapes(output)}.")


def as_module(network: object) -> nn.Module:
    if not isinstance(network, nn.Module):
        raise TypeError(f"network must be a torch.nn.Module, got {describe(network)}.")
    return network


def _shapes(output: object) -> object:
    if isinstance(output, list | tuple):
        return [_shapes(item) for item in output]
    return tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__


def weights_of(module: nn.Module, prefix: str) -> Weights:
    return {
        prefix + name: np.array(to_numpy(name, value), order="C")
        for name, value in module.state_dict().items()
    }


def load_weights(module: nn.Module, weights: Weights, prefix: str) -> None:
    """The inverse of `weights_of`."""
    module.load_state_dict({name: torch.from_numpy(x) for name, x in section(prefix, weights).items()})


def as_input(rows: Array, device: torch.device) -> Tensor:
    tensor = to_tensor(rows, device)
    return tensor if tensor.dtype is torch.float32 else tensor.float()


class ModuleScores:
    """A policy's scores from a copy of the user's module that holds the policy's weights."""

    def __init__(self, architecture: Architecture, weights: Weights, network: nn.Module) -> None:
        self.module = copy.deepcopy(as_module(network)).eval()
        self._has_critic = architecture.has_critic
        self._device = next(self.module.parameters(), torch.empty(0)).device
        try:
            load_weights(self.module, weights, CUSTOM_PREFIX)
        except RuntimeError as error:
            raise ValueError(f"network must have the saved policy's weights and shapes. {error}") from None
        check_module(self.module, architecture, self._device)

    def __call__(self, rows: Array) -> Array:
        with torch.no_grad():
            output = self.module(as_input(rows, self._device))
        return to_numpy("scores", output[0] if self._has_critic else output)
