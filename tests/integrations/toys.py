"""Small environments, which a worker can make without importing SB3."""

import sys

import gymnasium as gym
import numpy as np
from gymnasium import spaces

OBSERVATIONS = {
    "box": spaces.Box(-1, 1, (3,)),
    "double": spaces.Box(-1, 1, (2, 2), np.float64),
    "discrete": spaces.Discrete(5),
    "image": spaces.Box(0, 255, (1, 36, 36), np.uint8),
    "dict": spaces.Dict(
        position=spaces.Box(-1, 1, (2,)), mode=spaces.Discrete(3), bits=spaces.MultiBinary(2)
    ),
}
ACTIONS = {
    "discrete": spaces.Discrete(3),
    "box": spaces.Box(-2, 2, (2,)),
    "double": spaces.Box(-1, 1, (1,), np.float64),
    "several": spaces.MultiDiscrete([2, 3]),
    "bits": spaces.MultiBinary(2),
}


class Noise(gym.Env):
    """Random observations and rewards. Episodes end by termination, by truncation or by both at once."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, obs="box", action="discrete"):
        self.observation_space, self.action_space = OBSERVATIONS[obs], ACTIONS[action]
        self.level = self.steps = 0

    def draw(self, space):
        if isinstance(space, spaces.Dict):
            return {key: self.draw(part) for key, part in space.items()}
        if isinstance(space, spaces.Discrete):
            return int(self.np_random.integers(space.n))
        return self.np_random.uniform(0, 1 if space.dtype.kind == "f" else 2, space.shape).astype(space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(self.observation_space), dict(options or {"fresh": True})

    def step(self, action):
        self.steps += 1
        reward = self.np_random.normal() + 0.1 * float(np.sum(action))
        terminated = bool(self.np_random.random() < 0.15)
        info = {"mixed": 1 if self.np_random.random() < 0.5 else 0.5, "_own": {"steps": self.steps}}
        return (
            self.draw(self.observation_space),
            reward,
            terminated,
            self.steps == 5,
            info if reward > 0 else {},
        )

    def render(self):
        return np.full((2, 2, 3), self.steps, np.uint8)

    def raise_level(self, by=1):
        self.level += by
        return self.level

    def has_imported(self, module):
        return module in sys.modules
