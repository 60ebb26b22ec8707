"""The native learners: compiled perceptrons, losses and Adam, with no torch."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate

import numpy as np

from fastrl._core.algorithms.dqn import QLearning
from fastrl._core.algorithms.policy_gradient import PolicyGradient
from fastrl._core.checks import as_int, check_shape
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.mlp import aligned_zeros
from fastrl._core.nn.network import Network
from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._checkpoint import State
from fastrl.agents._policy import Policy
from fastrl.agents._settings import DQNSettings, OnPolicySettings, PPOSettings, Settings
from fastrl.agents._spaces import Array

_LINE = 16  # floats in a cache line


class NativeLearner:
    """Its `state` has the names and the layout of the torch learner's, so either resumes the other's run."""

    name = "native"
    _kernel: QLearning | PolicyGradient

    def __init__(
        self, settings: Settings, architecture: Architecture, weights: Weights, rng: np.random.Generator
    ) -> None:
        self._architecture = architecture
        self._rng = rng
        self._shapes = {name: weight.shape for name, weight in weights.items()}
        *self._starts, size = accumulate((-(-x.size // _LINE) * _LINE for x in weights.values()), initial=0)
        self.optimizer = Adam(size, eps=settings.adam_eps, max_grad_norm=settings.max_grad_norm)
        self.weights = self._views(self.optimizer.weights)
        self.gradients = self._views(self.optimizer.gradient)
        for name, weight in weights.items():
            self.weights[name][:] = weight

    @contextmanager
    def running(self, poll: Callable[[], None]) -> Iterator[None]:
        self._kernel.poll = poll
        try:
            yield
        finally:
            self._kernel.poll = None

    def policy(self, weights: Weights | None = None) -> Policy:
        return Policy(self._architecture, weights or {name: x.copy() for name, x in self.weights.items()})

    def state(self) -> State:
        moments = {
            name: np.concatenate([part.ravel() for part in parts]) for name, parts in self._moments().items()
        }
        counters = {"adam.updates": self.optimizer.updates, "rng": self._rng.bit_generator.state}
        return self._arrays() | moments | counters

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

    def _arrays(self) -> Weights:
        return {name if name == "log_std" else f"network.{name}": x for name, x in self.weights.items()}

    def _moments(self) -> dict[str, list[Array]]:
        """The parts of each of Adam's moments in the torch learner's order: a bias, then its weight."""
        names = list(self._shapes)
        layers = len(self._architecture.shapes())
        names[:layers:2], names[1:layers:2] = names[1:layers:2], names[:layers:2]
        moments = {"adam.mean": self.optimizer.mean, "adam.square": self.optimizer.square}
        return {key: list(map(self._views(vector).__getitem__, names)) for key, vector in moments.items()}

    def _views(self, vector: Array) -> Weights:
        return {
            name: vector[start : start + math.prod(shape)].reshape(shape)
            for (name, shape), start in zip(self._shapes.items(), self._starts, strict=True)
        }

    def _network(self, weights: Weights, gradients: Weights | None) -> Network:
        architecture = self._architecture
        stacks = architecture.perceptrons(weights, gradients)
        return Network(
            stacks["scores"],
            stacks.get("value"),
            architecture.actions.size,
            candidates=architecture.kind == "candidates",
            dueling=architecture.head == "dueling",
        )


class NativeQLearner(NativeLearner):
    def __init__(
        self, settings: DQNSettings, architecture: Architecture, weights: Weights, rng: np.random.Generator
    ) -> None:
        super().__init__(settings, architecture, weights, rng)
        self._target = aligned_zeros(len(self.optimizer.weights))
        self.target_weights = self._views(self._target)
        self.update_target()
        self._kernel = kernel = QLearning(
            self._network(self.weights, self.gradients),
            self.optimizer,
            rng,
            self._network(self.target_weights, None),
            double=settings.double,
            huber=settings.loss == "huber",
        )
        self.act, self.learn = kernel.act, kernel.learn  # with no Python frame on the way

    def update_target(self) -> None:
        self._target[:] = self.optimizer.weights

    def _arrays(self) -> Weights:
        return super()._arrays() | {f"target.{name}": x for name, x in self.target_weights.items()}


class NativeActorCritic(NativeLearner):
    def __init__(
        self,
        settings: OnPolicySettings,
        architecture: Architecture,
        weights: Weights,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(settings, architecture, weights, rng)
        self._kernel = kernel = PolicyGradient(
            self._network(self.weights, self.gradients),
            self.optimizer,
            rng,
            (self.weights["log_std"], self.gradients["log_std"]) if "log_std" in weights else None,
            clip=settings.clip if isinstance(settings, PPOSettings) else None,
            value_coef=settings.value_coef,
            entropy_coef=settings.entropy_coef,
        )
        self.act, self.values, self.learn = kernel.act, kernel.state_values, kernel.learn
