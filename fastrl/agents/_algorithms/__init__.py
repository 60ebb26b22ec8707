"""The algorithms that `train` runs. Each has a folder, and a line in this table."""

from typing import Any

from fastrl.agents._algorithms.algorithm import Algorithm
from fastrl.agents._algorithms.dqn import DQN
from fastrl.agents._algorithms.policy_gradient import A2C, PPO

ALGORITHMS: tuple[Algorithm[Any, Any, Any], ...] = (DQN, PPO, A2C)
