"""The algorithms that `train` runs. Each has a folder, and an entry in this table."""

from typing import Any

from fastrl.agents._algorithms.algorithm import Algorithm
from fastrl.agents._algorithms.dqn import DQN
from fastrl.agents._algorithms.policy_gradient import A2C, PPO

ALGORITHMS: dict[str, Algorithm[Any, Any, Any]] = {each.settings.algorithm: each for each in (DQN, PPO, A2C)}
