"""What a training loop asks of the object that owns the network. Only NumPy arrays cross this line."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._checkpoint import Stateful
from fastrl.agents._policy import Policy
from fastrl.agents._settings import DQNSettings, OnPolicySettings
from fastrl.agents._spaces import Array, Mask

if TYPE_CHECKING:
    from torch import nn


class Learner(Stateful, Protocol):
    """Its `state` has the networks, the optimiser and the random streams, and is used while `running`."""

    name: str

    def running(self) -> AbstractContextManager[None]:
        """Sets up whatever is global to the process, such as threads, and puts it back afterwards."""

    def policy(self, weights: Weights | None = None) -> Policy:
        """A copy of the network as it is now, or with the `weights` of an earlier policy."""


class QLearner(Learner, Protocol):
    def act(self, obs: Array, mask: Mask, epsilon: float) -> Array:
        """The best allowed action for each row, or with probability `epsilon` any allowed one."""

    def learn(self, batch: Any, learning_rate: float) -> tuple[float, Array | None]:
        """One update on a replay batch, which may have a `next_mask` and importance `weights`.

        Returns the loss, and for a batch with weights each row's absolute error.
        """

    def update_target(self) -> None: ...


class ActorCritic(Learner, Protocol):
    def act(self, obs: Array, mask: Mask) -> tuple[Array, Array, Array]:
        """Sampled actions (Gaussian ones unclipped), their log-probabilities, and the rows' values."""

    def values(self, obs: Array) -> Array: ...

    def learn(self, batch: Any, learning_rate: float) -> tuple[float, float, float]:
        """One update on a rollout batch, which may have a `mask`. Returns the two losses and entropy."""


def make_learner(
    settings: DQNSettings | OnPolicySettings,
    architecture: Architecture,
    network: nn.Module | None,
    rng: np.random.Generator,
) -> Any:
    """The `QLearner` or `ActorCritic` that `settings` ask for."""
    from fastrl.agents._torch.actor_critic import TorchActorCritic
    from fastrl.agents._torch.q_learner import TorchQLearner

    if isinstance(settings, DQNSettings):
        return TorchQLearner(settings, architecture, network, rng)
    return TorchActorCritic(settings, architecture, network, rng)


def diverged(what: str) -> FloatingPointError:
    return FloatingPointError(
        f"Training stopped because {what} is no longer finite. Lower learning_rate, and check that the "
        "environment's observations and rewards are finite."
    )
