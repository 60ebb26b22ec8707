"""Environments that draw, fail, or misbehave for some seeds."""

import os
import signal
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tests.agents.envs import Bandit


class Dice(gym.Env):
    """An episode lasts 1 to 6 steps, as its seed decides, and pays `pay` for each. Each step has a shade."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space, action_space = spaces.Box(0, 6, (1,)), spaces.Discrete(2)

    def __init__(self, pay=1.0, render_mode=None):
        self.pay, self.render_mode = pay, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(1, 7))
        return np.float32([self.left]), {}

    def step(self, action):
        self.left -= 1
        return np.float32([self.left]), self.pay, self.left == 0, False, {}

    def render(self):
        return np.full((5, 7, 3), 40 * self.left, np.uint8)


class Faulty(Dice):
    """While the file `flag` exists, a step raises or kills its process.

    Only in the run whose first episode has the seed `victim`.
    """

    def __init__(self, flag, victim, fault):
        super().__init__()
        self.flag, self.victim, self.fault, self.first_seed = Path(flag), victim, fault, None

    def reset(self, *, seed=None, options=None):
        print("Hello from the environment")
        warnings.warn("The environment has a warning", stacklevel=1)
        self.first_seed = self.first_seed or seed
        return super().reset(seed=seed)

    def step(self, action):
        if self.first_seed == self.victim and self.flag.exists():
            if self.fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise RuntimeError("The simulator broke")
        return super().step(action)


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


def like_pong():
    """It has the game's spaces, and resets far sooner."""
    return Bandit(spaces.Box(0, 255, (84, 84), np.uint8), spaces.Discrete(6))


gym.register("Dice-v0", Dice)
gym.register("Faulty-v0", Faulty, disable_env_checker=True)
