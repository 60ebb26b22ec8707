"""TD3's actor and its target network in torch."""

import numpy as np
from torch import Tensor, nn

from fastrl.agents._algorithms.td3.settings import TD3Settings
from fastrl.agents._algorithms.twin_critics.torch_learner import TorchTwinCritics, polyak, q_values
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Array, Weights


class TorchTD3(TorchTwinCritics):
    def __init__(
        self,
        settings: TD3Settings,
        architecture: Architecture,
        weights: Weights,
        rng: np.random.Generator,
        network: nn.Module | None,
    ) -> None:
        super().__init__(settings, architecture, weights, rng, network)
        self._settings, self.policy_delay = settings, settings.policy_delay
        self.target, self._target = self.add_target()

    def explore(self, outputs: Array, noise: Array) -> Array:
        actions: Array = (np.tanh(outputs) + self._settings.action_noise * noise).clip(-1, 1)
        return actions

    def next_values(self, next_obs: Tensor, noise: Tensor) -> Tensor:
        limit = self._settings.noise_clip
        noise = (self._settings.target_noise * noise).clamp(-limit, limit)
        return self.lower_target(next_obs, (self._target(next_obs, None).tanh() + noise).clamp(-1, 1))

    def train_actor(self, obs: Tensor, features: Tensor, noise: Tensor, learning_rate: float) -> tuple[float]:
        [values] = q_values(self.critics, features, self.learning(obs, None).tanh(), count=1)
        loss = -values.mean()
        self.optimizer.minimize(loss, learning_rate)
        return (loss.item(),)

    def update_targets(self) -> None:
        super().update_targets()
        polyak(self.target.parameters(), self.network.parameters(), self.tau)
        for target, source in zip(self.target.buffers(), self.network.buffers(), strict=True):
            target.copy_(source)  # such as batch norm's statistics
