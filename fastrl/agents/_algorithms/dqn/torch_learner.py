"""DQN's network, target network and loss in torch."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import huber_loss, mse_loss

from fastrl._core.algorithms.errors import diverged
from fastrl._core.tensors import to_numpy
from fastrl.agents._algorithms.dqn.settings import DQNSettings
from fastrl.agents._algorithms.torch_learner import Forward, TorchLearner
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Array, Mask, Weights
from fastrl.targets import q_targets


class TorchQLearner(TorchLearner):
    def __init__(
        self,
        settings: DQNSettings,
        architecture: Architecture,
        weights: Weights,
        rng: np.random.Generator,
        network: nn.Module | None,
    ) -> None:
        super().__init__(settings, architecture, weights, rng, network)
        self.target, self._target = self.add_target()
        self._actions = architecture.actions
        self._double, self.epsilon_at = settings.double, settings.epsilon_at
        self._loss = huber_loss if settings.loss == "huber" else mse_loss

    def act(self, obs: Array, mask: Mask, steps: int) -> tuple[Array]:
        """The greedy allowed action for each observation, or with probability epsilon any allowed one."""
        explores = self.rng.random(len(obs)) < self.epsilon_at(steps)
        explorers = np.count_nonzero(explores)
        if explorers == len(obs):
            return (self._actions.argmax(self.rng.random((explorers, self._actions.size)), mask),)
        compiled = self.compiled(obs)
        q_values = compiled(obs) if compiled else self._q_values(self.acting, obs)
        if explorers:
            q_values = np.where(explores[:, None], self.rng.random(q_values.shape), q_values)
        return (self._actions.argmax(q_values, mask),)

    def learn(self, batch: Any, learning_rate: float) -> tuple[float, float, float]:
        """One gradient step on a replay batch, which may have a `next_mask` and importance `weights`."""
        next_target = self._q_values(self._target, batch.next_obs)
        next_online = self._q_values(self.acting, batch.next_obs) if self._double else None
        if not np.isfinite(next_target if next_online is None else next_online).all():
            raise diverged("an action value")
        targets = q_targets(
            batch.rewards,
            batch.terminated,
            next_target,
            next_q_online=next_online,
            gamma=batch.discounts,
            legal=getattr(batch, "next_mask", None),
        )
        weights, wanted = getattr(batch, "weights", None), self.tensor(targets[:, None])
        values = self.learning(self.input(batch.obs), None).gather(1, self.tensor(batch.actions[:, None]))
        if weights is None:
            loss = self._loss(values, wanted)
        else:
            loss = (self._loss(values, wanted, reduction="none") * self.tensor(weights[:, None])).mean()
            batch.td_errors[:] = np.abs(to_numpy("action values", values.detach())[:, 0] - targets)
        self.optimizer.minimize(loss, learning_rate)
        return loss.item(), self.epsilon_at(batch.steps), values.detach().mean().item()

    def update_target(self) -> None:
        self.target.load_state_dict(self.network.state_dict())

    def _q_values(self, network: Forward, obs: Array) -> Array:
        with torch.no_grad():
            return to_numpy("action values", network(self.input(obs), None))
