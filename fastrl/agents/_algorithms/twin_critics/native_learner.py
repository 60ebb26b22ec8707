"""Twin critics beside a native actor."""

from typing import TypedDict

import numpy as np

from fastrl._core.algorithms.twin_critics import Critic, TwinCritics
from fastrl._core.checks import as_int, as_real
from fastrl._core.nn.adam import Adam
from fastrl._core.nn.mlp import aligned_zeros
from fastrl._core.nn.team import SecondThread
from fastrl.agents._algorithms.native_learner import NativeLearner, views
from fastrl.agents._algorithms.twin_critics.networks import critics
from fastrl.agents._algorithms.twin_critics.settings import TwinCriticSettings
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Weights
from fastrl.agents._run.checkpoint import State


class Options(TypedDict):
    key: int
    tau: float
    random_steps: int
    second_thread: SecondThread | None


class NativeTwinCritics(NativeLearner):
    """A subclass makes the `kernel` from `_arguments`, `_options` and options of its own."""

    kernel: TwinCritics

    def __init__(
        self,
        settings: TwinCriticSettings,
        architecture: Architecture,
        weights: Weights,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(settings, architecture, weights, rng)
        both, initial, key = critics(settings, architecture, rng)
        count = len(initial)
        adam = self.critic_optimizer = Adam(
            [x.size for x in initial.values()],
            eps=settings.adam_eps,
            max_grad_norm=settings.max_grad_norm,
            second_thread=self._second_thread,
            its_own=range(count // 2, count),
        )
        target = aligned_zeros(len(adam.weights))
        online, targets, self.critic_gradients, means, squares = (
            views(vector, both.shapes(), adam.starts)
            for vector in (adam.weights, target, adam.gradient, adam.mean, adam.square)
        )
        for name, weight in initial.items():
            online[name][:] = targets[name][:] = weight
        self._critic_arrays = {"online": online, "target": targets, "mean": means, "square": squares}
        middle = adam.starts[count // 2]
        first, second = (
            Critic(
                mlp.compile(online, self.critic_gradients),
                mlp.compile(targets),
                adam.weights[half],
                target[half],
            )
            for mlp, half in zip(both.mlps, (slice(middle), slice(middle, None)), strict=True)
        )
        actor = self._network(self.weights, self.gradients)
        self._arguments = actor, self.optimizer, rng, first, second, adam
        self._options = Options(
            key=key,
            tau=settings.tau,
            random_steps=settings.learning_starts,
            second_thread=self._second_thread,
        )

    def state(self) -> State:
        counters = {"critics.updates": self.critic_optimizer.updates, "actor_loss": self.kernel.actor_loss}
        return super().state() | counters

    def restore(self, state: State) -> None:
        super().restore(state)
        self.critic_optimizer.updates = as_int("critics.updates", state["critics.updates"], 0, 1 << 62)
        self.kernel.actor_loss = as_real("actor_loss", state["actor_loss"])

    def _arrays(self) -> Weights:
        parts = self._critic_arrays.items()
        return super()._arrays() | {
            f"critics.{part}.{n}": x for part, arrays in parts for n, x in arrays.items()
        }
