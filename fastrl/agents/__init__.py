"""Trainers (Double Dueling DQN, PPO, A2C, SAC and TD3) and the policies that they save.

Importing this package loads neither torch nor Gymnasium.
"""

from fastrl.agents import _released_pickles  # noqa: F401
from fastrl.agents._algorithms.dqn.settings import DQNSettings
from fastrl.agents._algorithms.policy_gradient.settings import A2CSettings, PPOSettings
from fastrl.agents._algorithms.sac.settings import SACSettings
from fastrl.agents._algorithms.td3.settings import TD3Settings
from fastrl.agents._evaluate import Evaluation, evaluate
from fastrl.agents._nn.policy import Policy
from fastrl.agents._result import Interrupted, Result
from fastrl.agents._train import train

__all__ = [
    "A2CSettings",
    "DQNSettings",
    "Evaluation",
    "Interrupted",
    "PPOSettings",
    "Policy",
    "Result",
    "SACSettings",
    "TD3Settings",
    "evaluate",
    "train",
]
