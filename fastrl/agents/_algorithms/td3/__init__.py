"""Twin Delayed DDPG."""

from functools import partial
from typing import Any

from fastrl.agents._algorithms.algorithm import Algorithm
from fastrl.agents._algorithms.learner import Learner
from fastrl.agents._algorithms.off_policy.loop import loop
from fastrl.agents._algorithms.off_policy.replay import Replay
from fastrl.agents._algorithms.td3.native_learner import NativeTD3
from fastrl.agents._algorithms.td3.settings import TD3Settings
from fastrl.agents._algorithms.twin_critics.networks import METRICS, NEEDS, actor
from fastrl.agents._nn.action_scaling import is_bounded_box
from fastrl.agents._nn.architecture import Head


def _torch_learner(*arguments: Any) -> Learner:
    from fastrl.agents._algorithms.td3.torch_learner import TorchTD3

    return TorchTD3(*arguments)


TD3: Algorithm[TD3Settings, Learner, Replay] = Algorithm(
    settings=TD3Settings,
    summary="TD3, for bounded continuous actions.",
    needs=NEEDS,
    fits=is_bounded_box,
    metrics=METRICS,
    architecture=partial(actor, Head.TANH),
    native_learner=NativeTD3,
    torch_learner=_torch_learner,
    memory=Replay,
    loop=loop,
)
