"""Trainers (Double Dueling DQN, PPO and A2C) and the policies that they save.

Importing this package loads neither torch nor Gymnasium.
"""

from fastrl.agents import _released_pickles  # noqa: F401
from fastrl.agents._algorithms.dqn.settings import DQNSettings
from fastrl.agents._algorithms.policy_gradient.settings import A2CSettings, PPOSettings
from fastrl.agents._nn.policy import Policy
from fastrl.agents._result import Interrupted, Result
from fastrl.agents._train import train

__all__ = ["A2CSettings", "DQNSettings", "Interrupted", "PPOSettings", "Policy", "Result", "train"]
