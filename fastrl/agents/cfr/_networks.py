"""Initialising, running and fitting the networks. A fit returns new weights and leaves the old ones alone."""

import math
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from fastrl._core.algorithms.errors import DivergedError
from fastrl.agents._nn.arrays import Array
from fastrl.agents._nn.mlp import Layers, MLPSpec, compile_mlp
from fastrl.agents._nn.torch.adam import Optimizer
from fastrl.agents._nn.torch.modules import MLP
from fastrl.agents.cfr._memory import Rows
from fastrl.targets import regret_matching

# From outputs, targets and legal actions as 0 and 1, each (B, A), to each action's part of the loss.
Loss = Callable[[Tensor, Tensor, Tensor], Tensor]

_WARM_UP = 0.1  # of a fit; the first steps of a new Adam would otherwise undo what the weights know


def initial_layers(spec: MLPSpec, rng: np.random.Generator) -> Layers:
    """He's initialisation, and a last layer of zeros, so that play starts out uniform."""
    layers = [np.zeros(shape, np.float32) for shape in spec.shapes().values()]
    for weight in layers[:-2:2]:
        weight[:] = _he_normal(weight.shape, rng)
    return layers


def predict(layers: Layers, inputs: Array) -> Array:
    outputs = compile_mlp(layers).forward(inputs)
    if not np.isfinite(outputs).all():
        raise _diverged()
    return outputs


def strategy(regrets: Array, legal: Array) -> Array:
    """Regret matching. Where no regret is positive it plays the largest, as Brown et al. do."""
    best = np.where(legal, regrets, -np.inf).max(1, keepdims=True)
    return regret_matching(np.where(best > 0, regrets, regrets == best), legal)


def revived(layers: Layers, inputs: Array, rng: np.random.Generator) -> Layers:
    """The same function on `inputs`, with new weights into each unit that is dead on all of them.

    A network that is fitted again and again loses most of its ReLUs, and then cannot follow its targets.
    """
    layers, x = [array.copy() for array in layers], inputs
    for index in range(0, len(layers) - 2, 2):
        weight, bias, following = layers[index : index + 3]
        x = np.maximum(compile_mlp([weight, bias]).forward(x), 0)
        dead = ~x.any(0)
        weight[dead], bias[dead], following[:, dead] = _he_normal(weight[dead].shape, rng), 0, 0
    return layers


def fit_regrets(layers: Layers, batches: Iterator[Rows], lrs: Iterator[float]) -> tuple[Layers, float]:
    """Least squares on legal actions, in units of the targets' size so that the stakes do not matter."""
    first = next(batches)
    squares = np.square(first.targets, dtype=np.float64).sum(1)
    unit = max(math.sqrt(np.average(squares, weights=first.weights)), 1e-30) if squares.any() else 1.0

    def squared_error(outputs: Tensor, targets: Tensor, legal: Tensor) -> Tensor:
        return (outputs - targets / unit).square() * legal

    layers, loss = _fit(_scaled(layers, 1 / unit), chain([first], batches), lrs, squared_error)
    return _scaled(layers, unit), loss


def fit_strategies(layers: Layers, batches: Iterator[Rows], lrs: Iterator[float]) -> tuple[Layers, float]:
    """Cross-entropy of a softmax over legal actions. Like least squares, it is least at the mean."""

    def cross_entropy(outputs: Tensor, targets: Tensor, legal: Tensor) -> Tensor:
        return (outputs + (legal - 1) * 1e30).log_softmax(1) * -targets

    return _fit(layers, batches, lrs, cross_entropy)


def learning_rates(peak: float, updates: int) -> Iterator[float]:
    """Up from 0 and down again, both linearly."""
    for update in range(updates):
        done = (update + 0.5) / updates
        yield peak * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


@torch.autocast("cpu", enabled=False)  # type: ignore[untyped-decorator]
def _fit(layers: Layers, batches: Iterator[Rows], lrs: Iterator[float], of: Loss) -> tuple[Layers, float]:
    """In float32, even under the caller's autocast."""
    network = MLP(layers, "relu", inplace=True)
    optimizer = Optimizer(network.parameters(), eps=1e-8, max_grad_norm=0)
    loss = torch.tensor(math.nan, device="cpu")
    for batch, learning_rate in zip(batches, lrs, strict=False):
        inputs, targets, weights = map(torch.from_numpy, batch)
        parts = of(network(inputs), targets, inputs[:, -targets.shape[1] :])
        loss = (parts * (weights / len(weights))[:, None]).sum()
        try:
            optimizer.minimize(loss, learning_rate)
        except FloatingPointError:
            raise _diverged() from None
    return [parameter.detach().numpy() for parameter in network.parameters()], loss.item()


def _he_normal(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    return rng.normal(0, math.sqrt(2 / shape[1]), shape)


def _scaled(layers: Layers, factor: float) -> Layers:
    """The network whose outputs are `factor` times as large."""
    return [*layers[:-2], *(array * factor for array in layers[-2:])]


def _diverged() -> FloatingPointError:
    return DivergedError("Solving stopped because a network is no longer finite. Lower learning_rate.")
