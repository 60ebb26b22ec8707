"""TD3's actor and its target network in compiled code."""

import numpy as np

from fastrl._core.algorithms.td3 import TwinDelayed
from fastrl._core.nn.mlp import aligned_zeros
from fastrl.agents._algorithms.td3.settings import TD3Settings
from fastrl.agents._algorithms.twin_critics.native_learner import NativeTwinCritics
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Weights


class NativeTD3(NativeTwinCritics):
    def __init__(
        self, settings: TD3Settings, architecture: Architecture, weights: Weights, rng: np.random.Generator
    ) -> None:
        super().__init__(settings, architecture, weights, rng)
        target = aligned_zeros(len(self.optimizer.weights))
        target[:] = self.optimizer.weights
        self.target_weights = self._views(target)
        self.kernel = TwinDelayed(
            *self._arguments,
            **self._options,
            target=self._network(self.target_weights, None),
            target_weights=target,
            policy_delay=settings.policy_delay,
            action_noise=settings.action_noise,
            target_noise=settings.target_noise,
            noise_clip=settings.noise_clip,
        )

    def _arrays(self) -> Weights:
        return super()._arrays() | {f"target.{name}": x for name, x in self.target_weights.items()}
