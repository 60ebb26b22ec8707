"""Soft Actor-Critic."""

from functools import partial
from typing import Any

import numpy as np

from fastrl.agents._algorithms.algorithm import Algorithm
from fastrl.agents._algorithms.learner import Learner
from fastrl.agents._algorithms.off_policy.loop import loop
from fastrl.agents._algorithms.off_policy.replay import Replay
from fastrl.agents._algorithms.sac.native_learner import NativeSAC
from fastrl.agents._algorithms.sac.settings import SACSettings
from fastrl.agents._algorithms.twin_critics.networks import METRICS, NEEDS, actor
from fastrl.agents._nn.action_scaling import is_bounded_box
from fastrl.agents._nn.architecture import Head


def _torch_learner(*arguments: Any) -> Learner:
    from fastrl.agents._algorithms.sac.torch_learner import TorchSAC

    return TorchSAC(*arguments)


SAC: Algorithm[SACSettings, Learner, Replay] = Algorithm(
    settings=SACSettings,
    summary="Soft Actor-Critic, for bounded continuous actions.",
    needs=NEEDS,
    fits=is_bounded_box,
    metrics=(*METRICS, "entropy", "temperature"),
    architecture=partial(actor, Head.SQUASHED),
    extra_weights=lambda settings, _: {"log_temperature": np.log([settings.temperature]).astype(np.float32)},
    native_learner=NativeSAC,
    torch_learner=_torch_learner,
    memory=Replay,
    loop=loop,
)
