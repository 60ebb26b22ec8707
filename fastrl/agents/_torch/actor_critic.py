"""The network and the losses of PPO and A2C in torch."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from fastrl._core.algorithms.errors import diverged
from fastrl._core.tensors import to_numpy
from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._settings import OnPolicySettings, PPOSettings
from fastrl.agents._spaces import Array, Mask
from fastrl.agents._torch.learner import TorchLearner

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_FORBIDDEN = -1e30  # a logit of probability 0 that, unlike -inf, keeps p * log(p) finite


class TorchActorCritic(TorchLearner):
    def __init__(
        self,
        settings: OnPolicySettings,
        architecture: Architecture,
        network: nn.Module | None,
        weights: Weights,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(settings, architecture, network, weights, rng)
        self._log_std = self.extras.get("log_std")
        self._settings = settings
        self._clip = settings.clip if isinstance(settings, PPOSettings) else None

    def act(self, obs: Array, mask: Mask) -> tuple[Array, Array, Array]:
        if view := self.numpy_view(obs):
            scores, values = view.scores(obs), view.values(obs)
            if self._log_std is None:
                scores = scores if mask is None else np.where(mask, scores, _FORBIDDEN)
                scores = scores - np.logaddexp.reduce(scores, 1, keepdims=True)
        else:
            with torch.no_grad():
                scores, values = (to_numpy("the network's output", x) for x in self._forward(obs, mask))
        if self._log_std is None:  # the largest of log-probabilities plus Gumbel noise is a sample
            actions = (scores + self.rng.gumbel(size=scores.shape)).argmax(1)
            log_probs = scores[np.arange(len(scores)), actions]
        else:
            log_std = to_numpy("log_std", self._log_std.detach())
            noise = self.rng.standard_normal(scores.shape, np.float32)
            actions = scores + noise * np.exp(log_std)
            log_probs = (-0.5 * noise * noise - log_std - _LOG_ROOT_TWO_PI).sum(1)
        if not math.isfinite(log_probs.dot(values)):
            raise diverged("the network's output")
        return actions, log_probs, values

    def values(self, obs: Array) -> Array:
        with torch.no_grad():
            values = to_numpy("values", self._forward(obs, None)[1])
        if not np.isfinite(values).all():
            raise diverged("a state's value")
        return values

    def learn(self, batch: Any, learning_rate: float) -> tuple[float, float, float]:
        settings = self._settings
        actions, advantages = self.tensor(batch.actions), self.tensor(batch.advantages)
        with self.training_mode():
            scores, values = self._forward(batch.obs, getattr(batch, "mask", None))
        if self._log_std is None:
            log_probs = scores.gather(1, actions.unsqueeze(1)).squeeze(1)
            entropy = -(scores.exp() * scores).sum() / len(scores)
        else:
            noise = (actions - scores) / self._log_std.exp()
            log_normalizer = (self._log_std + _LOG_ROOT_TWO_PI).sum()
            log_probs = -0.5 * noise.square().sum(1) - log_normalizer
            entropy = log_normalizer + 0.5 * len(self._log_std)

        if self._clip is None:
            gain = (advantages * log_probs).mean()
        else:
            ratios = (log_probs - self.tensor(batch.log_probs)).exp()
            clipped = ratios.clamp(1 - self._clip, 1 + self._clip)
            gain = torch.minimum(ratios * advantages, clipped * advantages).mean()
        value_loss = mse_loss(values, self.tensor(batch.returns))
        loss = settings.value_coef * value_loss - gain
        if settings.entropy_coef:
            loss = loss - settings.entropy_coef * entropy
        self.optimizer.minimize(loss, learning_rate)
        return -gain.item(), value_loss.item(), entropy.item()

    def _forward(self, obs: Array, mask: Mask) -> tuple[Tensor, Tensor]:
        """(B, A) log-probabilities of the actions or means of the Gaussian, and (B,) values."""
        x, allowed = self.input(obs), None if mask is None else self.tensor(mask)
        scores, values = self.network(x) if self.custom else self.network.forward(x, allowed)
        if allowed is not None:
            scores = scores.where(allowed, _FORBIDDEN)
        return scores.log_softmax(1) if self._log_std is None else scores, values.reshape(-1)
