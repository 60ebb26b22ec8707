"""SAC's actor and temperature in compiled code."""

import numpy as np

from fastrl._core.algorithms.sac import SoftActorCritic
from fastrl.agents._algorithms.sac.settings import SACSettings
from fastrl.agents._algorithms.twin_critics.native_learner import NativeTwinCritics
from fastrl.agents._nn.architecture import LOG_STD_RANGE, Architecture
from fastrl.agents._nn.arrays import Weights


class NativeSAC(NativeTwinCritics):
    def __init__(
        self, settings: SACSettings, architecture: Architecture, weights: Weights, rng: np.random.Generator
    ) -> None:
        super().__init__(settings, architecture, weights, rng)
        self.kernel = SoftActorCritic(
            *self._arguments,
            **self._options,
            log_temperature=(self.weights["log_temperature"], self.gradients["log_temperature"]),
            target_entropy=settings._entropy_target(architecture.actions.size),
            log_std_range=LOG_STD_RANGE,
        )
