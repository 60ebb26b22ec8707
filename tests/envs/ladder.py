"""A module as a user would write it. The state is the rung, the steps down, and a fault that tests set."""

import numpy as np
from gymnasium import spaces

import fastrl

SPACES = {"observation_space": spaces.Box(-9, 9, (2,)), "action_space": spaces.Discrete(3)}


def reset(state, rng):
    state[0], state[1] = rng.integers(0, 3), 0


def step(state, action, rng):
    if state[2] == 1:
        raise ValueError("the rung broke")
    state[0] += action - 1
    state[1] += np.nan if state[2] == 2 else action == 0
    reward = np.nan if state[2] == 3 else 5.0 * (state[0] == 4) - rng.random()
    return reward, state[0] == 4, state[1] == 3


def mask(state, out):
    if state[2] != 4:
        out[0], out[1], out[2] = state[0] > 0, True, state[0] < 4


fastrl.envs.register(
    "Ladder-v0", reset, step, mask=mask, state_size=3, max_episode_steps=8, reward_threshold=0, **SPACES
)
