"""SAC's actor and temperature in torch."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from fastrl.agents._algorithms.sac.settings import SACSettings
from fastrl.agents._algorithms.twin_critics.torch_learner import TorchTwinCritics, q_values
from fastrl.agents._nn.architecture import LOG_STD_RANGE, Architecture
from fastrl.agents._nn.arrays import Array, Weights

_LOG_NORMALIZER = 0.5 * math.log(2 * math.pi) + math.log(4)  # the Gaussian's, and the 4 in the slope of tanh


class TorchSAC(TorchTwinCritics):
    def __init__(
        self,
        settings: SACSettings,
        architecture: Architecture,
        weights: Weights,
        rng: np.random.Generator,
        network: nn.Module | None,
    ) -> None:
        super().__init__(settings, architecture, weights, rng, network)
        self._log_temperature = self.extras["log_temperature"]
        self._target_entropy = settings._entropy_target(self.dims)

    def explore(self, outputs: Array, noise: Array) -> Array:
        means, log_stds = outputs[:, : self.dims], outputs[:, self.dims :]
        actions: Array = np.tanh(means + np.exp(log_stds.clip(*LOG_STD_RANGE)) * noise)
        return actions

    def next_values(self, next_obs: Tensor, noise: Tensor) -> Tensor:
        actions, log_probs = _sample(self.acting(next_obs, None), noise)
        return self.lower_target(next_obs, actions) - self._log_temperature.exp() * log_probs

    def train_actor(
        self, obs: Tensor, features: Tensor, noise: Tensor, learning_rate: float
    ) -> tuple[float, float, float]:
        actions, log_probs = _sample(self.learning(obs, None), noise)
        temperature, mean = self._log_temperature.detach().exp().item(), log_probs.mean()
        total = loss = temperature * mean - torch.minimum(*q_values(self.critics, features, actions)).mean()
        entropy = -mean.item()
        if self._target_entropy is not None:
            total = loss + self._log_temperature[0] * (entropy - self._target_entropy)
        self.optimizer.minimize(total, learning_rate)
        return loss.item(), entropy, temperature


def _sample(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Actions and their log-probabilities, in a form that stays finite where tanh rounds to 1."""
    means, log_stds = outputs.chunk(2, 1)
    log_stds = log_stds.clamp(*LOG_STD_RANGE)
    u = torch.addcmul(means, log_stds.exp(), noise)
    terms = 2 * (u + softplus(-2 * u)) - log_stds - (noise.square() / 2 + _LOG_NORMALIZER)
    return u.tanh(), terms.sum(1)
