"""The actor and the critics as data, for either learner."""

from dataclasses import replace

import numpy as np

from fastrl.agents._algorithms.twin_critics.settings import TwinCriticSettings
from fastrl.agents._nn.action_scaling import onto_bounds
from fastrl.agents._nn.architecture import Architecture, Head
from fastrl.agents._nn.arrays import Weights
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder
from fastrl.agents._nn.initialization import initial_weights

NEEDS = "a Box of actions with finite bounds"
METRICS = ("critic_loss", "actor_loss", "mean_q")


def actor(
    head: Head, settings: TwinCriticSettings, observations: ObsEncoder, actions: ActionDecoder, built_in: bool
) -> Architecture:
    """Learners and the replay buffer know only actions in [-1, 1], whatever the units of the Box."""
    actions.scaling = onto_bounds(actions)
    return Architecture(observations, actions, head, settings.frame_stack)


def critics(
    settings: TwinCriticSettings, actor: Architecture, rng: np.random.Generator
) -> tuple[Architecture, Weights, int]:
    """Two MLPs on any convolutions that they share, their initial weights, and a key for the updates' noise.

    They are built in also beside a user's module, and are no part of the policy.
    """
    hidden = settings._critic_hidden
    both = actor.with_layers(settings.architecture, hidden, hidden, settings.activation)
    [mlp] = both.mlps
    widths = (mlp.widths[0] + actor.actions.size, *hidden, 1)
    both = replace(
        both,
        actor=replace(mlp, prefix="q1.", widths=widths),
        critic=replace(mlp, prefix="q2.", widths=widths),
    )
    return both, initial_weights(both, settings.init, rng), int(rng.integers(1 << 63))
