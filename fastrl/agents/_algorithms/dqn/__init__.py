"""Double Dueling DQN."""

from typing import Any

from fastrl.agents._algorithms.algorithm import Algorithm
from fastrl.agents._algorithms.dqn.loop import METRICS, QLearner, loop
from fastrl.agents._algorithms.dqn.native_learner import NativeQLearner
from fastrl.agents._algorithms.dqn.settings import DQNSettings
from fastrl.agents._algorithms.off_policy.replay import Replay
from fastrl.agents._nn.architecture import Architecture, Head
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder


def _architecture(
    settings: DQNSettings, observations: ObsEncoder, actions: ActionDecoder, built_in: bool
) -> Architecture:
    head = Head.DUELING if settings.dueling and built_in else Head.Q
    return Architecture(observations, actions, head, settings.frame_stack)


def _torch_learner(*arguments: Any) -> QLearner:
    from fastrl.agents._algorithms.dqn.torch_learner import TorchQLearner

    return TorchQLearner(*arguments)


DQN: Algorithm[DQNSettings, QLearner, Replay] = Algorithm(
    settings=DQNSettings,
    summary="Double Dueling DQN, for discrete actions.",
    needs="Discrete actions",
    fits=lambda actions: actions.kind == "Discrete",
    metrics=METRICS,
    architecture=_architecture,
    native_learner=NativeQLearner,
    torch_learner=_torch_learner,
    memory=Replay,
    loop=loop,
)
