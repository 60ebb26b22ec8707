"""Twin critics beside an actor in torch."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fastrl._core.algorithms.errors import diverged
from fastrl._core.algorithms.twin_critics import update_noise
from fastrl._core.checks import as_int, as_real, check_shape
from fastrl._core.tensors import to_numpy
from fastrl.agents._algorithms.torch_learner import TorchLearner
from fastrl.agents._algorithms.twin_critics.networks import critics
from fastrl.agents._algorithms.twin_critics.settings import TwinCriticSettings
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Array, Mask, Weights
from fastrl.agents._nn.torch.adam import Optimizer
from fastrl.agents._nn.torch.modules import Network, make_module
from fastrl.agents._run.checkpoint import State


class TorchTwinCritics(TorchLearner):
    """As in the native learner, a step takes the actor's and the critics' gradients at the same weights."""

    policy_delay = 1

    def __init__(
        self,
        settings: TwinCriticSettings,
        architecture: Architecture,
        weights: Weights,
        rng: np.random.Generator,
        network: nn.Module | None,
    ) -> None:
        super().__init__(settings, architecture, weights, rng, network)
        both, initial, self.noise_key = critics(settings, architecture, rng)
        self.critics, self.target_critics = (make_module(both, initial).to(self.device) for _ in range(2))
        self.target_critics.requires_grad_(False)
        adam = self.critic_optimizer = Optimizer(
            self.critics.parameters(), eps=settings.adam_eps, max_grad_norm=settings.max_grad_norm
        )
        self._targets: list[Tensor] = list(self.target_critics.parameters())
        parts = {
            "online": adam.parameters,
            "target": self._targets,
            "mean": adam.means,
            "square": adam.squares,
        }
        self._critic_tensors = {
            f"critics.{part}.{name}": tensor
            for part, tensors in parts.items()
            for name, tensor in zip(initial, tensors, strict=True)
        }
        self.dims, self.tau = architecture.actions.size, settings.tau
        self._random_steps, self._actor_loss = settings.learning_starts, 0.0

    def act(self, obs: Array, mask: Mask, steps: int) -> tuple[Array]:
        if steps < self._random_steps:
            return (self.rng.uniform(-1, 1, (len(obs), self.dims)),)
        if compiled := self.compiled(obs):
            outputs = compiled(obs)
        else:
            with torch.no_grad():
                outputs = to_numpy("the network's output", self.acting(self.input(obs), None))
        if np.isnan(outputs).any():
            raise diverged("the network's output")
        return (self.explore(outputs, self.rng.standard_normal((len(obs), self.dims))),)

    def learn(self, batch: Any, learning_rate: float) -> tuple[float, ...]:
        updates = self.critic_optimizer.updates
        noise, next_noise = self.tensor(update_noise(self.noise_key, updates, len(batch.obs), self.dims))
        with torch.no_grad():
            next_values = self.next_values(self.input(batch.next_obs), next_noise)
            discounts = self.tensor(batch.discounts * ~batch.terminated)
            targets = self.tensor(batch.rewards) + discounts * next_values
        obs = self.input(batch.obs)
        features = self.critics.features(obs)
        q = torch.stack(q_values(self.critics, features, self.tensor(batch.actions)))
        errors = q - targets
        if (weights := getattr(batch, "weights", None)) is None:
            loss = errors.square().mean()
        else:
            loss = (errors.square() * self.tensor(weights)).mean()
            batch.td_errors[:] = to_numpy("action values", errors.detach().abs().mean(0))
        if not loss.isfinite():
            raise diverged("the loss or its gradient")

        others: tuple[float, ...] = ()
        trains_actor = updates % self.policy_delay == 0
        if trains_actor:
            self.critics.requires_grad_(False)
            try:
                self._actor_loss, *_ = others = self.train_actor(obs, features.detach(), noise, learning_rate)
            finally:
                self.critics.requires_grad_(True)
        self.critic_optimizer.minimize(loss, learning_rate)
        if trains_actor:
            self.update_targets()
        return loss.item(), self._actor_loss, q.mean().item(), *others[1:]

    def explore(self, outputs: Array, noise: Array) -> Array:
        """What to do in the environment, from the actor's outputs and standard normal noise."""
        raise NotImplementedError

    def next_values(self, next_obs: Tensor, noise: Tensor) -> Tensor:
        """(B,), which the targets discount."""
        raise NotImplementedError

    def train_actor(
        self, obs: Tensor, features: Tensor, noise: Tensor, learning_rate: float
    ) -> tuple[float, ...]:
        """One step, which returns its loss and any further metrics. `features` are the critics' of `obs`."""
        raise NotImplementedError

    def lower_target(self, next_obs: Tensor, actions: Tensor) -> Tensor:
        return torch.minimum(*q_values(self.target_critics, self.target_critics.features(next_obs), actions))

    def update_targets(self) -> None:
        polyak(self._targets, self.critic_optimizer.parameters, self.tau)

    def state(self) -> State:
        arrays = {name: to_numpy(name, x.detach()).copy() for name, x in self._critic_tensors.items()}
        counters = {"critics.updates": self.critic_optimizer.updates, "actor_loss": self._actor_loss}
        return super().state() | arrays | counters

    def restore(self, state: State) -> None:
        super().restore(state)
        for name, tensor in self._critic_tensors.items():
            check_shape(name, state[name], tuple(tensor.shape))
            tensor.detach().copy_(torch.from_numpy(state[name]))
        self.critic_optimizer.updates = as_int("critics.updates", state["critics.updates"], 0, 1 << 62)
        self._actor_loss = as_real("actor_loss", state["actor_loss"])


def q_values(critics: Network, features: Tensor, actions: Tensor, count: int = 2) -> list[Tensor]:
    """The (B,) values of the first `count` critics."""
    inputs = torch.cat((features, actions), 1)
    return [mlp(inputs).squeeze(1) for mlp in (critics.scores, critics.value)[:count] if mlp is not None]


def polyak(targets: Iterable[Tensor], sources: Iterable[Tensor], tau: float) -> None:
    with torch.no_grad():
        for target, source in zip(targets, sources, strict=True):
            target.lerp_(source, tau)
