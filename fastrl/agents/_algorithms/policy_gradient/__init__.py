"""PPO and A2C, which differ in their loss and in how often they pass over a rollout."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastrl.agents._algorithms.algorithm import Algorithm
from fastrl.agents._algorithms.learner import Learner
from fastrl.agents._algorithms.policy_gradient.loop import METRICS, loop
from fastrl.agents._algorithms.policy_gradient.native_learner import NativeActorCritic
from fastrl.agents._algorithms.policy_gradient.rollouts import Rollouts
from fastrl.agents._algorithms.policy_gradient.settings import (
    A2CSettings,
    PolicyGradientSettings,
    PPOSettings,
)
from fastrl.agents._nn.architecture import Architecture, Head
from fastrl.agents._nn.arrays import Weights
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder


def _architecture(
    settings: PolicyGradientSettings, observations: ObsEncoder, actions: ActionDecoder, built_in: bool
) -> Architecture:
    return Architecture(observations, actions, Head.CATEGORICAL if actions.discrete else Head.GAUSSIAN)


def _log_std(settings: PolicyGradientSettings, architecture: Architecture) -> Weights:
    actions = architecture.actions
    return {} if actions.discrete else {"log_std": np.full(actions.size, settings.log_std, np.float32)}


def _torch_learner(*arguments: Any) -> Learner:
    from fastrl.agents._algorithms.policy_gradient.torch_learner import TorchActorCritic

    return TorchActorCritic(*arguments)


PPO: Algorithm[PolicyGradientSettings, Learner, Rollouts] = Algorithm(
    settings=PPOSettings,
    summary="PPO, for discrete or continuous actions.",
    metrics=METRICS,
    architecture=_architecture,
    extra_weights=_log_std,
    native_learner=NativeActorCritic,
    torch_learner=_torch_learner,
    memory=Rollouts,
    loop=loop,
)
A2C = replace(PPO, settings=A2CSettings, summary="A2C, for discrete or continuous actions.")
