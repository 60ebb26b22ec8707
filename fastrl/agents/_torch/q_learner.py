"""DQN's network, target network and loss in torch."""

import copy
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import huber_loss, mse_loss

from fastrl._core.algorithms.errors import diverged
from fastrl._core.tensors import to_numpy
from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._checkpoint import State
from fastrl.agents._policy import best_allowed
from fastrl.agents._settings import DQNSettings
from fastrl.agents._spaces import Array, Mask
from fastrl.agents._torch.learner import TorchLearner
from fastrl.agents._torch.networks import load_weights, weights_of
from fastrl.targets import q_targets


class TorchQLearner(TorchLearner):
    def __init__(
        self,
        settings: DQNSettings,
        architecture: Architecture,
        network: nn.Module | None,
        weights: Weights,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(settings, architecture, network, weights, rng)
        self.target = copy.deepcopy(self.network).requires_grad_(False).eval()
        self._actions = architecture.actions.size
        self._double = settings.double
        self._loss = huber_loss if settings.loss == "huber" else mse_loss

    def act(self, obs: Array, mask: Mask, epsilon: float) -> Array:
        explores = self.rng.random(len(obs)) < epsilon
        explorers = np.count_nonzero(explores)
        if explorers == len(obs):
            return best_allowed(self.rng.random((explorers, self._actions)), mask)
        view = self.numpy_view(obs)
        scores = view.scores(obs) if view else self._action_values(self.network, obs)
        if explorers:
            scores = np.where(explores[:, None], self.rng.random(scores.shape), scores)
        return best_allowed(scores, mask)

    def learn(self, batch: Any, learning_rate: float) -> tuple[float, Array | None]:
        next_target = self._action_values(self.target, batch.next_obs)
        next_online = self._action_values(self.network, batch.next_obs) if self._double else None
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
        weights, wanted, errors = getattr(batch, "weights", None), self.tensor(targets[:, None]), None
        with self.training_mode():
            values = self.network(self.input(batch.obs)).gather(1, self.tensor(batch.actions[:, None]))
            if weights is None:
                loss = self._loss(values, wanted)
            else:
                loss = (self._loss(values, wanted, reduction="none") * self.tensor(weights[:, None])).mean()
                errors = np.abs(to_numpy("action values", values.detach())[:, 0] - targets)
            self.optimizer.minimize(loss, learning_rate)
        return loss.item(), errors

    def update_target(self) -> None:
        self.target.load_state_dict(self.network.state_dict())

    def state(self) -> State:
        return super().state() | weights_of(self.target, "target.")

    def restore(self, state: State) -> None:
        super().restore(state)
        load_weights(self.target, state, "target.")

    def _action_values(self, network: nn.Module, obs: Array) -> Array:
        with torch.no_grad():
            return to_numpy("action values", network(self.input(obs)))
