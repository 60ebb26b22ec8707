"""The initial weights of a built-in network."""

import math

import numpy as np

from fastrl._core.memory import check_fits
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Array, Weights
from fastrl.agents._nn.mlp import pairs

INITS = ("uniform", "glorot", "orthogonal")
_COPIES = 8  # the gradient, Adam's moments, the target network and the best policy among them


def initial_weights(architecture: Architecture, init: str, rng: np.random.Generator) -> Weights:
    shapes = architecture.shapes()
    if architecture.actor is not None:
        size = 4 * _COPIES * sum(map(math.prod, shapes.values()))
        check_fits(f"hidden {architecture.actor.widths[1:-1]}", size)
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    output_gains = {  # a small output layer makes the initial policy nearly uniform
        list(mlp.shapes())[-2]: 0.01 if mlp is architecture.actor and architecture.head.has_critic else 1.0
        for mlp in architecture.mlps
    }
    for name, (kernel, bias) in zip(list(weights)[::2], pairs(list(weights.values())), strict=True):
        weight = kernel.reshape(len(bias), -1)
        if init == "uniform":
            for array in (weight, bias):
                array[:] = rng.uniform(-1, 1, array.shape) / math.sqrt(weight.shape[1])
        elif init == "glorot":
            weight[:] = rng.uniform(-1, 1, weight.shape) * math.sqrt(6 / sum(weight.shape))
        else:
            weight[:] = output_gains.get(name, math.sqrt(2)) * _orthogonal(weight.shape, rng)
    return weights


def _orthogonal(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q *= np.sign(np.diag(r))
    return q if shape[0] >= shape[1] else q.T
