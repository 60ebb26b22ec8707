"""A perceptron's weights, as plain arrays in the layout of `torch.nn.Linear`."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from fastrl.agents._spaces import Array

Layers = list[Array]  # weight, bias, weight, bias, ...


def shapes(widths: Sequence[int]) -> list[tuple[int, ...]]:
    return [shape for before, after in pairwise(widths) for shape in ((after, before), (after,))]


def first_layers(widths: Sequence[int], rng: np.random.Generator) -> Layers:
    """He's initialisation, and a last layer of zeros, so that play starts out uniform."""
    layers = [np.zeros(shape, np.float32) for shape in shapes(widths)]
    for weight in layers[:-2:2]:
        weight[:] = random_weights(weight.shape, rng)
    return layers


def random_weights(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    return rng.normal(0, math.sqrt(2 / shape[1]), shape)


def named(layers: Layers, prefix: str = "") -> dict[str, Array]:
    return {prefix + _name(index): array for index, array in enumerate(layers)}


def from_named(arrays: Mapping[str, Array], widths: Sequence[int], prefix: str = "") -> Layers:
    layers = []
    for index, shape in enumerate(shapes(widths)):
        array = arrays.get(prefix + _name(index))
        if array is None or array.shape != shape or array.dtype != np.float32 or not np.isfinite(array).all():
            raise ValueError(f"it lacks the finite float32 weight {prefix}{_name(index)} of shape {shape}.")
        layers.append(array)
    return layers


def _name(index: int) -> str:
    return f"{index // 2}.{'bias' if index % 2 else 'weight'}"
