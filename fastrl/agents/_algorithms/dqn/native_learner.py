"""DQN's networks and loss in compiled code."""

import numpy as np

from fastrl._core.algorithms.dqn import QLearning
from fastrl._core.nn.mlp import aligned_zeros
from fastrl.agents._algorithms.dqn.settings import DQNSettings
from fastrl.agents._algorithms.native_learner import NativeLearner
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Weights


class NativeQLearner(NativeLearner):
    def __init__(
        self, settings: DQNSettings, architecture: Architecture, weights: Weights, rng: np.random.Generator
    ) -> None:
        super().__init__(settings, architecture, weights, rng)
        self._target = aligned_zeros(len(self.optimizer.weights))
        self.target_weights = self._views(self._target)
        self.update_target()
        self.kernel = QLearning(
            self._network(self.weights, self.gradients),
            self.optimizer,
            rng,
            self._network(self.target_weights, None),
            settings.epsilon_at,
            double=settings.double,
            huber=settings.loss == "huber",
        )

    def update_target(self) -> None:
        self._target[:] = self.optimizer.weights

    def _arrays(self) -> Weights:
        return super()._arrays() | {f"target.{name}": x for name, x in self.target_weights.items()}
