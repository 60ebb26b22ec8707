"""What the native learners share: weights in one vector under the compiled Adam, and no torch."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import accumulate

import numpy as np

from fastrl._core.algorithms.learner import NativeLearner as Kernel
from fastrl._core.checks import as_int, check_shape
from fastrl._core.cores import usable_cores
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.network import Network
from fastrl._core.nn.team import SecondThread
from fastrl.agents._algorithms.learner import moment_order
from fastrl.agents._nn.architecture import Architecture, Head
from fastrl.agents._nn.arrays import Array, Weights
from fastrl.agents._nn.normalization import make_normalizer, statistics_of
from fastrl.agents._nn.policy import Policy
from fastrl.agents._run.checkpoint import State
from fastrl.agents._run.settings import Settings

_SMALL_NETWORK = 50_000  # weights; below this, a second thread gains little


class NativeLearner:
    """A subclass makes the `kernel`, which holds its loss."""

    name = "native"
    _critic_apart = False  # whether a second thread takes the critic, and not half of each wide layer
    kernel: Kernel

    def __init__(
        self, settings: Settings, architecture: Architecture, weights: Weights, rng: np.random.Generator
    ) -> None:
        self._architecture = architecture
        self.normalizer = make_normalizer(architecture)
        self._rng = rng
        self._shapes = {name: weight.shape for name, weight in weights.items()}
        self._extras = [name for name in weights if name not in architecture.shapes()]
        sizes = [weight.size for weight in weights.values()]
        self._second_thread = SecondThread() if _threads(settings, sum(sizes)) > 1 else None
        actor, both = len(architecture.mlps[0].shapes()), len(architecture.shapes())
        self.optimizer = Adam(
            sizes,
            eps=settings.adam_eps,
            max_grad_norm=settings.max_grad_norm,
            second_thread=self._second_thread,
            its_own=range(actor, both) if self._critic_apart else None,
        )
        self.weights = self._views(self.optimizer.weights)
        self.gradients = self._views(self.optimizer.gradient)
        for name, weight in weights.items():
            self.weights[name][:] = weight

    @contextmanager
    def running(self, poll: Callable[[], None]) -> Iterator[None]:
        self.kernel.poll, self.kernel.normalizer = poll, self.normalizer
        try:
            with self._second_thread or nullcontext():
                yield
        finally:
            self.kernel.poll = None

    def policy(self, weights: Weights | None = None) -> Policy:
        if weights is None:
            weights = {name: x.copy() for name, x in self.weights.items()} | statistics_of(self.normalizer)
        return Policy(self._architecture, weights)

    def state(self) -> State:
        moments = {
            name: np.concatenate([part.ravel() for part in parts]) for name, parts in self._moments().items()
        }
        counters = {"adam.updates": self.optimizer.updates, "rng": self._rng.bit_generator.state}
        return self._arrays() | moments | counters | statistics_of(self.normalizer)

    def restore(self, state: State) -> None:
        for name, array in self._arrays().items():
            check_shape(name, state[name], array.shape)
            array[:] = state[name]
        for name, parts in self._moments().items():
            *ends, _ = accumulate(part.size for part in parts)
            for part, values in zip(parts, np.split(state[name], ends), strict=True):
                part[:] = values.reshape(part.shape)
        self.optimizer.updates = as_int("adam.updates", state["adam.updates"], 0, 1 << 62)
        self._rng.bit_generator.state = state["rng"]
        if self.normalizer is not None:
            self.normalizer.restore(state)

    def _arrays(self) -> Weights:
        return {name if name in self._extras else f"network.{name}": x for name, x in self.weights.items()}

    def _moments(self) -> dict[str, list[Array]]:
        names = moment_order(self._architecture) + self._extras
        moments = {"adam.mean": self.optimizer.mean, "adam.square": self.optimizer.square}
        return {key: list(map(self._views(vector).__getitem__, names)) for key, vector in moments.items()}

    def _views(self, vector: Array) -> Weights:
        return views(vector, self._shapes, self.optimizer.starts)

    def _network(self, weights: Weights, gradients: Weights | None) -> Network:
        architecture = self._architecture
        second_thread = None if self._critic_apart else self._second_thread
        actor, *critic = (mlp.compile(weights, gradients, second_thread) for mlp in architecture.mlps)
        return Network(
            actor,
            critic[0] if critic else None,
            architecture.outputs,
            candidates=architecture.per_candidate,
            dueling=architecture.head is Head.DUELING,
            side_by_side=self._critic_apart and self._second_thread is not None,
        )


def views(vector: Array, shapes: Mapping[str, tuple[int, ...]], starts: Iterable[int]) -> Weights:
    """The arrays that lie in a vector like one of Adam's."""
    return {
        name: vector[start : start + math.prod(shape)].reshape(shape)
        for (name, shape), start in zip(shapes.items(), starts, strict=True)
    }


def _threads(settings: Settings, weights: int) -> int:
    """Whoever runs many jobs side by side says so with OMP_NUM_THREADS, as for torch."""
    alone = weights < _SMALL_NETWORK or os.environ.get("OMP_NUM_THREADS") == "1"
    wanted = settings.threads or (1 if alone else 2)
    return min(wanted, usable_cores()) if wanted > 1 else 1
