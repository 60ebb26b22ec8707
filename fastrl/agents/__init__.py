"""Trainers (Double Dueling DQN, PPO and A2C) and the policies that they save.

Importing this package loads neither torch nor Gymnasium.
"""

from fastrl.agents._policy import Policy
from fastrl.agents._result import Interrupted, Result
from fastrl.agents._settings import A2CSettings, DQNSettings, PPOSettings
from fastrl.agents._train import train

__all__ = ["A2CSettings", "DQNSettings", "Interrupted", "PPOSettings", "Policy", "Result", "train"]
