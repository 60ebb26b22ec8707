"""The network and the losses of PPO and A2C in compiled code."""

import numpy as np

from fastrl._core.algorithms.policy_gradient import PolicyGradient
from fastrl.agents._algorithms.native_learner import NativeLearner
from fastrl.agents._algorithms.policy_gradient.settings import PolicyGradientSettings
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Weights


class NativeActorCritic(NativeLearner):
    _critic_apart = True

    def __init__(
        self,
        settings: PolicyGradientSettings,
        architecture: Architecture,
        weights: Weights,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(settings, architecture, weights, rng)
        self.kernel = PolicyGradient(
            self._network(self.weights, self.gradients),
            self.optimizer,
            rng,
            (self.weights["log_std"], self.gradients["log_std"]) if "log_std" in weights else None,
            counts=architecture.actions.counts,
            clip=settings._clip(),
            value_coef=settings.value_coef,
            entropy_coef=settings.entropy_coef,
            second_thread=self._second_thread,
        )
