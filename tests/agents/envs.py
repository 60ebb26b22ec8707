"""Small environments whose right answers are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

NESTED = spaces.Dict(
    a=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]),
    b=spaces.Box(0, 255, (2, 2), np.uint8),
    c=spaces.MultiDiscrete([[2, 3]], start=[[1, 0]]),
    d=spaces.Box(-1, 1, ()),
)


class Chain(gym.Env):
    """Episodes run 0, 1, 2 with reward 1 a step. State s allows every action but s."""

    observation_space = spaces.Box(0, 2, (1,))
    action_space = spaces.Discrete(3)

    def __init__(self, truncates=False):
        self.truncates = truncates

    def _show(self):
        return self.obs, {"action_mask": np.arange(3) != self.obs[0]}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.zeros(1, np.float32)  # then changed in place, as some environments do
        return self._show()

    def step(self, action):
        assert action != self.obs[0]
        self.obs[0] += 1
        obs, info = self._show()
        done = bool(obs[0] == 2)
        return obs, 1.0, done and not self.truncates, done and self.truncates, info


class Bandit(gym.Env):
    """One step an episode: `pay(obs, action)` for a random observation. Keeps the actions that it is sent."""

    def __init__(self, observation_space, action_space, pay=lambda obs, action: 0.0):
        self.observation_space, self.action_space, self.pay = observation_space, action_space, pay
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.obs = self.observation_space.sample()
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.actions.append(action)
        return self.obs, self.pay(self.obs, action), True, False, {}


class Shop(gym.Env):
    """Five offers of two features, some forbidden. Pays 1 for the best allowed first feature."""

    observation_space = spaces.Box(-1, 1, (5, 2))
    action_space = spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offers = self.np_random.uniform(-1, 1, (5, 2)).astype(np.float32)
        self.allowed = self.np_random.permutation(5) < 3
        return self.offers, {"action_mask": self.allowed}

    def step(self, action):
        assert self.allowed[action]
        best = np.where(self.allowed, self.offers[:, 0], -2).argmax()
        return self.offers, float(action == best), True, False, {"action_mask": np.zeros(5, bool)}

    def render(self):
        raise AssertionError("Training must not render.")


class Endless(gym.Env):
    """One state and a reward of 1 for ever, unless a wrapper ends the episode."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, reward=1.0, terminates=False, chatty=False):
        self.reward, self.terminates = reward, terminates
        if chatty:
            print("Hello from the environment")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), self.reward, self.terminates, False, {}


gym.register("Endless-v0", Endless, max_episode_steps=5)


class Counter(gym.Env):
    """Shows 1, 2, 3, ... over all its episodes, which last `length` steps, and pays the number it leaves."""

    observation_space = spaces.Dict(
        number=spaces.Box(0, np.inf, (1,)),
        odd=spaces.Discrete(2),
        picture=spaces.Box(0, 255, (3, 3), np.uint8),
    )
    action_space = spaces.Discrete(2)

    def __init__(self, length=5):
        self.length, self.number, self.first = length, 0, {}

    def _show(self):
        self.number += 1
        self.first[self.number] = self.number - self.age
        picture = np.full((3, 3), self.number % 256, np.uint8)
        return {"number": np.float32([self.number]), "odd": self.number % 2, "picture": picture}

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self._show(), {}

    def step(self, action):
        self.age += 1
        reward = float(self.number)
        return self._show(), reward, False, self.age == self.length, {}


class Recall(gym.Env):
    """Lights the left or right half of a picture, goes dark, and then pays for naming that half."""

    observation_space = spaces.Box(0, 255, (4, 6, 1), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.dark = int(self.np_random.integers(2)), False
        picture = np.zeros((4, 6, 1), np.uint8)
        picture[:, 3 * self.side : 3 * self.side + 3] = 255
        return picture, {}

    def step(self, action):
        done, self.dark = self.dark, True
        return np.zeros((4, 6, 1), np.uint8), float(done and action == self.side), done, False, {}


class Dials(gym.Env):
    """Pays the sum of two dials, whose highest settings are forbidden. The last mask allows nothing."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.MultiDiscrete([3, 2])

    def __init__(self, form=tuple, second=(1, 0)):
        self.form, self.second = form, second

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {"action_mask": self.form([np.int8([1, 1, 0]), np.int8(self.second)])}

    def step(self, action):
        assert action[0] < 2
        assert action[1] < 1
        mask = self.form([np.zeros(3, np.int8), np.zeros(2, np.int8)])
        return np.ones(1, np.float32), float(action.sum()), True, False, {"action_mask": mask}
