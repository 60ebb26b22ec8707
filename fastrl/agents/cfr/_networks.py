"""Initialising, running and fitting the networks. A fit returns new weights and leaves the old ones alone."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from fastrl._core.algorithms.errors import DivergedError
from fastrl._core.algorithms.regression import Regression
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.mlp import MLP
from fastrl._core.nn.team import SecondThread
from fastrl.agents._nn.arrays import Array
from fastrl.agents._nn.mlp import Layers, MLPSpec, compile_mlp, pairs
from fastrl.agents.cfr._memory import Rows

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
    odds = np.where(best > 0, np.maximum(regrets, 0), regrets == best).astype(np.float64) * legal
    return odds / odds.sum(1, keepdims=True)


def probabilities(layers: Layers, inputs: Array, legal: Array) -> Array:
    """The average policy: a softmax over legal actions, in float64."""
    logits = np.where(legal, compile_mlp(layers).forward(inputs).astype(np.float64), -np.inf)
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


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


def fit_regrets(
    layers: Layers, batches: Iterator[Rows], lrs: Iterable[float], second_thread: SecondThread | None = None
) -> tuple[Layers, float]:
    """Least squares on legal actions, in units of the targets' size so that the stakes do not matter."""
    first = next(batches)
    squares = np.square(first.targets, dtype=np.float64).sum(1)
    unit = max(math.sqrt(np.average(squares, weights=first.weights)), 1e-30) if squares.any() else 1.0
    in_units = (batch._replace(targets=batch.targets / unit) for batch in chain([first], batches))
    layers, loss = _fit(_scaled(layers, 1 / unit), in_units, lrs, second_thread, softmax=False)
    return _scaled(layers, unit), loss


def fit_strategies(
    layers: Layers, batches: Iterator[Rows], lrs: Iterable[float], second_thread: SecondThread | None = None
) -> tuple[Layers, float]:
    """Cross-entropy of a softmax over legal actions. Like least squares, it is least at the mean."""
    return _fit(layers, batches, lrs, second_thread, softmax=True)


def learning_rates(peak: float, updates: int) -> Iterator[float]:
    """Up from 0 and down again, both linearly."""
    for update in range(updates):
        done = (update + 0.5) / updates
        yield peak * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


def _fit(
    layers: Layers,
    batches: Iterable[Rows],
    lrs: Iterable[float],
    second_thread: SecondThread | None,
    *,
    softmax: bool,
) -> tuple[Layers, float]:
    adam = Adam([array.size for array in layers], eps=1e-8, max_grad_norm=0, second_thread=second_thread)
    fitted, gradients = (
        [vector[at : at + x.size].reshape(x.shape) for x, at in zip(layers, adam.starts, strict=True)]
        for vector in (adam.weights, adam.gradient)
    )
    for view, array in zip(fitted, layers, strict=True):
        view[:] = array
    regression = Regression(MLP(pairs(fitted), False, pairs(gradients), second_thread), adam, softmax=softmax)
    loss = math.nan
    for (inputs, targets, weights), learning_rate in zip(batches, lrs, strict=False):
        legal = inputs[:, -targets.shape[1] :] > 0
        if math.isnan(loss := regression.step(inputs, targets, weights, legal, learning_rate)):
            raise _diverged()
    return fitted, loss


def _he_normal(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    return rng.normal(0, math.sqrt(2 / shape[1]), shape)


def _scaled(layers: Layers, factor: float) -> Layers:
    """The network whose outputs are `factor` times as large."""
    return [*layers[:-2], *(array * factor for array in layers[-2:])]


def _diverged() -> FloatingPointError:
    return DivergedError("Solving stopped because a network is no longer finite. Lower learning_rate.")
