"""Running and fitting the networks, in torch. A fit returns new weights and leaves the old ones alone."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from fastrl.agents._spaces import Array
from fastrl.agents._torch.adam import FlatAdam
from fastrl.agents.cfr._layers import Layers, random_weights
from fastrl.agents.cfr._memory import Rows
from fastrl.targets import regret_matching

# From outputs, targets and legal actions as 0 and 1, each (B, A), to each action's part of the loss.
Loss = Callable[[Tensor, Tensor, Tensor], Tensor]

_WARM_UP = 0.1  # of a fit; the first steps of a new Adam would otherwise undo what the weights know


@contextmanager
def torch_ready(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)


def predict(layers: Layers, inputs: Array) -> Array:
    outputs = _forward(list(map(torch.from_numpy, layers)), torch.from_numpy(inputs)).numpy()
    if not np.isfinite(outputs).all():
        raise _diverged()
    return outputs


def strategy(regrets: Array, legal: Array) -> Array:
    """Regret matching. Where no regret is positive it plays the largest, as Brown et al. do."""
    best = np.where(legal, regrets, -np.inf).max(1, keepdims=True)
    return regret_matching(np.where(best > 0, regrets, regrets == best), legal)


def revived(layers: Layers, inputs: Array, rng: np.random.Generator) -> Layers:
    """The same function on `inputs`, with new weights into each unit that is silent on all of them.

    A network that is fitted again and again loses most of its ReLUs, and then cannot follow its targets.
    """
    layers, x = [array.copy() for array in layers], torch.from_numpy(inputs)
    for index in range(0, len(layers) - 2, 2):
        weight, bias, following = layers[index : index + 3]
        x = torch.nn.functional.linear(x, torch.from_numpy(weight), torch.from_numpy(bias)).relu_()
        silent = x.sum(0).numpy() == 0
        weight[silent], bias[silent], following[:, silent] = random_weights(weight[silent].shape, rng), 0, 0
    return layers


def fit_regrets(layers: Layers, batches: Iterator[Rows], rates: Iterator[float]) -> tuple[Layers, float]:
    """Least squares on legal actions, in units of the targets' size so that the stakes do not matter."""
    first = next(batches)
    squares = np.square(first.targets, dtype=np.float64).sum(1)
    unit = max(math.sqrt(np.average(squares, weights=first.weights)), 1e-30) if squares.any() else 1.0

    def squared_error(outputs: Tensor, targets: Tensor, legal: Tensor) -> Tensor:
        return (outputs - targets / unit).square() * legal

    layers, loss = _fit(_scaled(layers, 1 / unit), chain([first], batches), rates, squared_error)
    return _scaled(layers, unit), loss


def fit_strategies(layers: Layers, batches: Iterator[Rows], rates: Iterator[float]) -> tuple[Layers, float]:
    """Cross-entropy of a softmax over legal actions. Like least squares, it is least at the mean."""

    def cross_entropy(outputs: Tensor, targets: Tensor, legal: Tensor) -> Tensor:
        return (outputs + (legal - 1) * 1e30).log_softmax(1) * -targets

    return _fit(layers, batches, rates, cross_entropy)


def learning_rates(largest: float, updates: int) -> Iterator[float]:
    """Up from 0 and down again, both linearly."""
    for update in range(updates):
        done = (update + 0.5) / updates
        yield largest * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


def _fit(layers: Layers, batches: Iterator[Rows], rates: Iterator[float], of: Loss) -> tuple[Layers, float]:
    parameters = [torch.tensor(array, requires_grad=True) for array in layers]
    optimizer = FlatAdam(parameters, eps=1e-8, max_grad_norm=0)
    loss = torch.tensor(math.nan)
    for batch, rate in zip(batches, rates, strict=False):
        inputs, targets, weights = map(torch.from_numpy, batch)
        parts = of(_forward(parameters, inputs), targets, inputs[:, -targets.shape[1] :])
        loss = (parts * (weights / len(weights))[:, None]).sum()
        try:
            optimizer.minimize(loss, rate)
        except FloatingPointError:
            raise _diverged() from None
    return [parameter.detach().numpy().copy() for parameter in parameters], loss.item()


def _forward(layers: Sequence[Tensor], x: Tensor) -> Tensor:
    for index in range(0, len(layers), 2):
        x = torch.nn.functional.linear(x.relu_() if index else x, layers[index], layers[index + 1])
    return x


def _scaled(layers: Layers, factor: float) -> Layers:
    """The network whose outputs are `factor` times as large."""
    return [*layers[:-2], *(array * factor for array in layers[-2:])]


def _diverged() -> FloatingPointError:
    return FloatingPointError("Solving stopped because a network is no longer finite. Lower learning_rate.")
