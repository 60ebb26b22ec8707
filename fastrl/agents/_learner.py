"""What a training loop asks of the object that owns the network. Only NumPy arrays cross this line."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._checkpoint import Stateful
from fastrl.agents._choice import picks_native
from fastrl.agents._native import NativeActorCritic, NativeQLearner
from fastrl.agents._policy import Policy
from fastrl.agents._settings import DQNSettings, OnPolicySettings
from fastrl.agents._spaces import Array, Mask

if TYPE_CHECKING:
    from torch import nn


class Learner(Stateful, Protocol):
    """Its `state` has the networks, the optimiser and the random streams, and is used while `running`."""

    name: str

    def running(self, poll: Callable[[], None]) -> AbstractContextManager[None]:
        """Sets up whatever is global to the process, such as threads, and puts it back afterwards.

        A learner may call `poll` during a long call, before it changes a weight. What that raises passes on.
        """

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
    start: Weights | None = None,
) -> Any:
    """The `QLearner` or `ActorCritic` that `settings` ask for. `start` replaces some of its first weights."""
    native = picks_native(settings, architecture)
    weights = architecture.first_weights(settings.init, rng) if network is None else {}
    if isinstance(settings, OnPolicySettings) and architecture.head == "gaussian":
        weights["log_std"] = np.full(architecture.actions.size, settings.log_std, np.float32)
    weights |= start or {}
    if native:
        if isinstance(settings, DQNSettings):
            return NativeQLearner(settings, architecture, weights, rng)
        return NativeActorCritic(settings, architecture, weights, rng)

    from fastrl.agents._torch.actor_critic import TorchActorCritic
    from fastrl.agents._torch.q_learner import TorchQLearner

    if isinstance(settings, DQNSettings):
        return TorchQLearner(settings, architecture, network, weights, rng)
    return TorchActorCritic(settings, architecture, network, weights, rng)
