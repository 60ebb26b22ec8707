"""An MLP as data. The compiled MLP and the torch one are both made from its layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fastrl._core.checks import as_int, describe
from fastrl._core.nn.mlp import MLP
from fastrl._core.nn.team import SecondThread
from fastrl.agents._nn.arrays import Array

ACTIVATIONS = ("relu", "tanh")
MAX_LAYERS = 64

Layers = list[Array]  # weight, bias, weight, bias, ...


@dataclass(frozen=True)
class MLPSpec:
    """Linear layers with an activation between them.

    Attributes:
        prefix: Of the names of its weights.
        widths: From the input to the output.
    """

    prefix: str
    widths: tuple[int, ...]
    activation: str = "relu"

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        for index, (inputs, outputs) in enumerate(pairwise(self.widths)):
            layer = f"{self.prefix}{index}"
            shapes |= {f"{layer}.weight": (outputs, inputs), f"{layer}.bias": (outputs,)}
        return shapes

    def layers(self, weights: Mapping[str, Array]) -> Layers:
        return [weights[name] for name in self.shapes()]

    def compile(
        self,
        weights: Mapping[str, Array],
        gradients: Mapping[str, Array] | None = None,
        second_thread: SecondThread | None = None,
    ) -> MLP:
        gradient_pairs = None if gradients is None else pairs(self.layers(gradients))
        return MLP(pairs(self.layers(weights)), self.activation == "tanh", gradient_pairs, second_thread)


def compile_mlp(layers: Layers) -> MLP:
    """With ReLU. It reads `layers` in place, and so follows them while they train."""
    return MLP(pairs(layers), False)


def pairs(layers: Layers) -> list[tuple[Array, Array]]:
    """Each layer's weight and bias."""
    return list(zip(layers[::2], layers[1::2], strict=True))


def check_weights(weights: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> None:
    """For weights that came from a file."""
    for name, shape in shapes.items():
        if name not in weights or weights[name].shape != shape or weights[name].dtype != np.float32:
            raise ValueError(f"it lacks the float32 weight {name} of shape {shape}.")


def as_widths(name: str, value: object) -> tuple[int, ...]:
    if not isinstance(value, list | tuple):
        raise TypeError(f"{name} must be layer widths such as (64, 64), got {describe(value)}.")
    if len(value) > MAX_LAYERS:
        raise ValueError(f"{name} must have at most {MAX_LAYERS} layers, got {len(value)}.")
    return tuple(as_int(f"each width in {name}", width, 1) for width in value)
