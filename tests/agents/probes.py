"""Ways to see inside a run through the public API."""

from dataclasses import replace

from fastrl.agents import train
from tests.agents.envs import Bandit


def record_inputs(network):
    """Two lists that receive each batch that the module or a copy of it sees: in a loss, and elsewhere.

    The batch of zeros that checks the module's shapes is left out.
    """
    in_losses, elsewhere = [], []

    def record(module, arguments):
        if module.training or arguments[0].any():
            (in_losses if module.training else elsewhere).append(arguments[0].numpy().copy())

    network.register_forward_pre_hook(record)
    return in_losses, elsewhere


def untrained_policy(settings, observation_space, action_space):
    """A policy with the first weights of these settings."""
    settings = replace(settings, steps=1, learning_rate=1e-30, evaluations=0)
    return train(Bandit(observation_space, action_space), settings).policy
