"""Replay buffers as one would write them in NumPy: an array for each field, and no checks."""

from types import SimpleNamespace

import numpy as np

GAMMA = np.float32(0.99)


class NumpyReplay:
    """Its pages are touched beforehand, by rows of ones."""

    def __init__(self, capacity, width, n_step=1):
        self.obs, self.next_obs = np.ones((2, capacity, width), np.float32)
        self.actions, self.rewards = np.ones(capacity, np.int64), np.ones(capacity, np.float32)
        self.terminated, self.truncated = np.full((2, capacity), False)
        self.capacity, self.size, self.next = capacity, 0, 0
        self.steps, self.rng = np.arange(n_step)[:, None], np.random.default_rng(0)
        self.powers = GAMMA ** np.arange(n_step + 1, dtype=np.float32)

    def add(self, obs, action, reward, next_obs, terminated, truncated):
        at = self.next
        self.obs[at] = obs
        self.actions[at] = action
        self.rewards[at] = reward
        self.next_obs[at] = next_obs
        self.terminated[at] = terminated
        self.truncated[at] = truncated
        self.next = (at + 1) % self.capacity
        if self.size <= at:
            self.size = at + 1

    def take(self, first, last):
        return SimpleNamespace(
            obs=self.obs.take(first, 0),
            actions=self.actions[first],
            rewards=self.rewards[first],
            next_obs=self.next_obs.take(last, 0),
            terminated=self.terminated[last],
        )

    def sample(self, count):
        first = self.rng.integers(self.size - len(self.steps) + 1, size=count)
        if len(self.steps) == 1:
            return self.take(first, first)
        window = first + self.steps
        ended = np.logical_or.accumulate(self.terminated[window[:-1]] | self.truncated[window[:-1]])
        lengths = len(self.steps) - ended.sum(0)
        batch = self.take(first, first + lengths - 1)
        batch.rewards += self.powers[1:-1] @ (self.rewards[window[1:]] * ~ended)
        batch.discounts = self.powers[lengths]
        return batch


class NumpyPrioritizedReplay(NumpyReplay):
    """Full. Its sum tree is walked one level at a time, for the whole batch at once."""

    def __init__(self, capacity, width, alpha=0.6):
        super().__init__(capacity, width)
        self.alpha, self.depth = alpha, (capacity - 1).bit_length()
        self.tree = np.zeros(2 << self.depth)

    def update_priorities(self, keys, priorities):
        nodes = keys + (1 << self.depth)
        self.tree[nodes] = priorities**self.alpha
        for _ in range(self.depth):
            sums = self.tree[nodes] + self.tree[nodes ^ 1]
            nodes >>= 1
            self.tree[nodes] = sums

    def sample(self, count, beta):
        mass, nodes = self.rng.random(count) * self.tree[1], np.ones(count, np.intp)
        for _ in range(self.depth):
            nodes <<= 1
            left = self.tree[nodes]
            right = mass >= left
            mass -= left * right
            nodes += right
        keys = nodes - (1 << self.depth)
        batch, weights = self.take(keys, keys), self.tree[nodes] ** -beta
        batch.keys, batch.weights = keys, weights / weights.max()
        return batch


class NumpyFrames:
    """Stacks of four neighbouring frames, each of which is kept once. It knows no episodes."""

    def __init__(self, frames):
        self.frames, self.stack, self.rng = frames, np.arange(4), np.random.default_rng(0)

    def sample(self, count):
        stacks = self.rng.integers(len(self.frames) - 4, size=(count, 1)) + self.stack
        return SimpleNamespace(obs=self.frames.take(stacks, 0), next_obs=self.frames.take(stacks + 1, 0))
