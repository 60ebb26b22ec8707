"""The environments of the golden runs. A change here changes what those runs give."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Corridor(gym.Env):
    """A walk along five cells that terminates at either end, and is truncated after six steps."""

    observation_space = spaces.Discrete(5, start=1)
    action_space = spaces.Discrete(3, start=-1)

    def observe(self):
        return self.cell + 1, {}

    def move(self, action):
        return int(action)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.age = int(self.np_random.integers(1, 4)), 0
        return self.observe()

    def step(self, action):
        self.cell += self.move(action)
        self.age += 1
        obs, info = self.observe()
        reward = self.cell / 4 - self.np_random.random()
        return obs, reward, self.cell in (0, 4), self.age == 6, info


class MaskedCorridor(Corridor):
    """Dict observations, and one action that is not allowed at each step."""

    observation_space = spaces.Dict(
        cell=spaces.Discrete(5),
        lamps=spaces.MultiBinary(2),
        more=spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 7])]),
    )

    def observe(self):
        lamps, noise = self.np_random.integers(2, size=2), self.np_random.uniform(-1, 1, 2)
        more = noise.astype(np.float32), np.array([self.cell % 2, self.age])
        mask = np.arange(3) != self.np_random.integers(3)
        return {"cell": self.cell, "lamps": lamps.astype(np.int8), "more": more}, {"action_mask": mask}


class CandidateCorridor(Corridor):
    """Each action is described by two features, and one of them is not allowed."""

    observation_space = spaces.Box(-1, 1, (3, 2))

    def observe(self):
        features = np.stack([(self.cell + np.arange(-3, 0)) / 3, self.np_random.uniform(-1, 1, 3)], 1)
        return features.astype(np.float32), {"action_mask": np.arange(3) != self.np_random.integers(3)}


class ImageCorridor(Corridor):
    """A small uint8 image beside a discrete value."""

    observation_space = spaces.Dict(age=spaces.Discrete(7), image=spaces.Box(0, 255, (4, 5, 1), np.uint8))

    def observe(self):
        image = self.np_random.integers(64, size=(4, 5, 1), dtype=np.uint8)
        image[:, self.cell] = 255
        return {"age": self.age, "image": image}, {}


class Glider(gym.Env):
    """A point in the plane, pushed by Box actions with uneven bounds. Truncated after eight steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(np.float32([-1, 0]), np.float32([0.5, 1]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.age = self.np_random.uniform(-1, 1, 2), 0
        return self.position, {}

    def step(self, action):
        self.position = self.position + 0.5 * action
        self.age += 1
        distance = float(np.abs(self.position).sum())
        return self.position, -distance, distance > 3, self.age == 8, {}
