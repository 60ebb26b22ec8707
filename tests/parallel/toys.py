"""Small environments, and a strict comparison of what vector environments return."""

import os
import threading

import gymnasium
import numpy as np
from gymnasium import spaces

CONSTRUCTOR_LOCK = threading.Lock()


class Counter(gymnasium.Env):
    """Counts 0, 1, 2 and terminates, with reward 1 a step. `on_step(env)` may replace a step's result."""

    observation_space = spaces.Box(0, 100, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, on_step=None, on_close=None):
        with CONSTRUCTOR_LOCK:
            self.on_step, self.on_close, self.pid = on_step, on_close, os.getpid()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        usual = np.float32([self.count]), 1.0, self.count == 2, False, {}
        return (self.on_step and self.on_step(self)) or usual

    def close(self):
        if self.on_close:
            self.on_close()


class Sampler(gymnasium.Env):
    """Observes random samples of a space, ends at random, and reports the actions that it got."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {"options": repr(options)}

    def step(self, action):
        reward, terminated, truncated, extra = self.np_random.random(4)
        info = {"action": repr(action)}
        if extra < 0.5:
            info |= {"number": extra, "nested": {"array": np.arange(3) * extra, "flag": True}}
        return self.observation_space.sample(), reward, terminated < 0.15, truncated < 0.15, info


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert list(ours) == list(theirs)
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(ours, list | tuple) or getattr(ours, "dtype", None) == np.dtype(object):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_same_run(ours, theirs, steps):
    """Two vector environments agree in everything, given the same seed and actions."""
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    disabled = theirs.metadata["autoreset_mode"] is gymnasium.vector.AutoresetMode.DISABLED
    assert_same(ours.reset(seed=7), theirs.reset(seed=7))
    theirs.action_space.seed(0)
    ends = 0
    for _ in range(steps):
        actions = theirs.action_space.sample()
        expected = theirs.step(actions)
        assert_same(ours.step(actions), expected)
        over = expected[2] | expected[3]
        ends += over.sum()
        if disabled and over.any():
            assert_same(ours.reset(options={"reset_mask": over}), theirs.reset(options={"reset_mask": over}))
    assert ends >= 3
    seeds = [None if index % 2 else 2**70 + index for index in range(ours.num_envs)]
    assert_same(ours.reset(seed=seeds), theirs.reset(seed=seeds))
