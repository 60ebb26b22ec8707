"""The network and the losses of PPO and A2C in torch."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from fastrl._core.algorithms.errors import diverged
from fastrl._core.tensors import to_numpy
from fastrl.agents._algorithms.policy_gradient.settings import PolicyGradientSettings
from fastrl.agents._algorithms.torch_learner import Forward, TorchLearner
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Array, Mask, Weights

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_FORBIDDEN = -1e30  # a logit of probability 0 that, unlike -inf, keeps p * log(p) finite


class TorchActorCritic(TorchLearner):
    def __init__(
        self,
        settings: PolicyGradientSettings,
        architecture: Architecture,
        weights: Weights,
        rng: np.random.Generator,
        network: nn.Module | None,
    ) -> None:
        super().__init__(settings, architecture, weights, rng, network)
        self._log_std = self.extras.get("log_std")
        self._settings, self._actions = settings, architecture.actions
        self._clip = settings._clip()
        if self.custom and self._clip is not None:
            self.learning = self.custom.learning_as_acting

    def act(self, obs: Array, mask: Mask, steps: int) -> tuple[Array, Array, Array]:
        """Sampled actions (Gaussian ones unclipped), their log-probabilities, and the states' values."""
        if compiled := self.compiled(obs):
            outputs, values = compiled(obs), compiled.values(obs)
            if self._log_std is None:
                outputs = outputs if mask is None else np.where(mask, outputs, _FORBIDDEN)
                actions = self._actions
                outputs = outputs - np.logaddexp.reduceat(outputs, actions.offsets, 1).repeat(
                    actions.counts, 1
                )
        else:
            with torch.no_grad():
                pair = self._forward(self.acting, obs, mask)
            outputs, values = (to_numpy("the network's output", x) for x in pair)
        if self._log_std is None:  # the largest of log-probabilities plus Gumbel noise is a sample
            chosen = self._actions.argmax(outputs + self.rng.gumbel(size=outputs.shape))
            columns = chosen.reshape(len(chosen), -1) + self._actions.offsets
            log_probs = outputs[np.arange(len(outputs))[:, None], columns].sum(1)
        else:
            log_std = to_numpy("log_std", self._log_std.detach())
            noise = self.rng.standard_normal(outputs.shape, np.float32)
            chosen = outputs + noise * np.exp(log_std)
            log_probs = (-0.5 * noise * noise - log_std - _LOG_ROOT_TWO_PI).sum(1)
        if not math.isfinite(log_probs.dot(values)):
            raise diverged("the network's output")
        return chosen, log_probs, values

    def values(self, obs: Array) -> Array:
        if compiled := self.compiled(obs):
            values = compiled.values(obs)
        else:
            with torch.no_grad():
                values = to_numpy("values", self._forward(self.acting, obs, None)[1])
        if not np.isfinite(values).all():
            raise diverged("a state's value")
        return values

    def learn(self, batch: Any, learning_rate: float) -> tuple[float, ...]:
        settings = self._settings
        advantages = self.tensor(batch.advantages)
        outputs, values = self._forward(self.learning, batch.obs, getattr(batch, "mask", None))
        if self._log_std is None:
            columns = batch.actions.reshape(len(outputs), -1) + self._actions.offsets
            log_probs = outputs.gather(1, self.tensor(columns))
            log_probs = log_probs.sum(1) if self._actions.multi else log_probs.squeeze(1)
            every = outputs if settings.entropy_coef else outputs.detach()
            entropy = (every.exp() * every).sum() / -len(every)
        else:
            noise = (self.tensor(batch.actions) - outputs) / self._log_std.exp()
            log_normalizer = (self._log_std + _LOG_ROOT_TWO_PI).sum()
            log_probs = -0.5 * noise.square().sum(1) - log_normalizer
            entropy = log_normalizer + 0.5 * len(self._log_std)

        if self._clip is None:
            objective = (advantages * log_probs).mean()
        else:
            ratios = (log_probs - self.tensor(batch.log_probs)).exp()
            clipped = ratios.clamp(1 - self._clip, 1 + self._clip)
            objective = torch.minimum(ratios * advantages, clipped * advantages).mean()
        value_loss = mse_loss(values, self.tensor(batch.returns))
        loss = settings.value_coef * value_loss - objective
        if settings.entropy_coef:
            loss = loss - settings.entropy_coef * entropy
        self.optimizer.minimize(loss, learning_rate)
        drift = self._drift(to_numpy("log_probs", log_probs.detach()) - batch.log_probs)
        return -objective.item(), value_loss.item(), entropy.item(), *drift

    def _drift(self, log_ratios: Array) -> tuple[float, float]:
        """The approximate KL divergence from the policy that acted, and the share of ratios out of range."""
        changes, count = np.expm1(np.minimum(log_ratios, 700, dtype=float)), len(log_ratios)
        outside = 0 if self._clip is None else np.count_nonzero(np.abs(changes) > self._clip)
        return (changes - log_ratios).sum() / count, int(outside) / count

    def _forward(self, network: Forward, obs: Array, mask: Mask) -> tuple[Tensor, Tensor]:
        """(B, A) log-probabilities of the actions or means of the Gaussian, and (B,) values."""
        x, allowed = self.input(obs), None if mask is None else self.tensor(mask)
        outputs, values = network(x, allowed)
        if allowed is not None:
            outputs = outputs.where(allowed, _FORBIDDEN)
        if self._actions.multi:
            outputs = torch.cat([part.log_softmax(1) for part in outputs.split(self._actions.counts, 1)], 1)
        elif self._log_std is None:
            outputs = outputs.log_softmax(1)
        return outputs, values.reshape(-1)
