"""Replay with hindsight, and from a dataset."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import fastrl
from fastrl._bench.rows import BASELINE, BUFFERS, Race

RNG = np.random.default_rng(0)
HINDSIGHT = {
    device: Race(
        BUFFERS,
        f"Hindsight: sample 256 Fetch transitions of 100,000 as {kind}, the reward function included",
        peer_targets={"SB3": 20},
    )
    for device, kind in [(None, "arrays"), ("cpu", "tensors")]
}
EXTEND = {
    name: Race(BUFFERS, f"Add 1M {name} transitions at once", peer_targets={BASELINE: 0.5})
    for name in ("CartPole", "HalfCheetah")
}
LENGTH, ENVS = 50, 100  # of episodes


class Fetch(gymnasium.Env):
    """The shapes and the reward of Gymnasium-Robotics' FetchPush."""

    action_space = spaces.Box(-1, 1, (4,))
    observation_space = spaces.Dict(
        {
            key: spaces.Box(-np.inf, np.inf, (width,))
            for key, width in [("observation", 25), ("achieved_goal", 3), ("desired_goal", 3)]
        }
    )

    @staticmethod
    def compute_reward(achieved, desired, info):
        return -(np.linalg.norm(achieved - desired, axis=-1) > 0.05).astype(np.float32)


def fetch_episodes(count):
    """(T + 1, N) observations, in which an achieved goal is its episode's number, its step and 0."""
    for first in range(0, count, ENVS):
        steps, episodes = np.mgrid[: LENGTH + 1, first : first + ENVS]
        achieved = np.stack([episodes, steps, 0 * steps], axis=-1).astype(np.float32)
        observation = RNG.random((LENGTH + 1, ENVS, 25), np.float32)
        yield {"observation": observation, "achieved_goal": achieved, "desired_goal": 0 * achieved - 1}


class NumpyHindsight:
    """Whole episodes of one length, as in the paper's code."""

    def __init__(self, batches):
        self.obs = {
            key: np.concatenate([obs[key] for obs in batches], 1).swapaxes(0, 1) for key in batches[0]
        }
        self.episodes = len(self.obs["observation"])
        self.obs = {key: value.reshape(-1, value.shape[-1]) for key, value in self.obs.items()}
        self.actions = np.ones((len(self.obs["observation"]), 4), np.float32)
        self.rewards = -self.actions[:, 0].copy()

    def sample(self, count):
        steps, some = RNG.integers(LENGTH, size=count), int(0.8 * count)
        rows = RNG.integers(self.episodes, size=count) * (LENGTH + 1) + steps
        obs, next_obs = (
            {key: array.take(at, 0) for key, array in self.obs.items()} for at in (rows, rows + 1)
        )
        ahead = (RNG.random(some) * (LENGTH - steps[:some])).astype(int)
        goals = self.obs["achieved_goal"].take(rows[:some] + 1 + ahead, 0)
        obs["desired_goal"][:some] = next_obs["desired_goal"][:some] = goals
        rewards = self.rewards[rows]
        rewards[:some] = Fetch.compute_reward(next_obs["achieved_goal"][:some], goals, None)
        return obs, self.actions.take(rows, 0), rewards, next_obs


def sb3_hindsight(capacity, batches):
    her = pytest.importorskip("stable_baselines3.her")
    envs = pytest.importorskip("stable_baselines3.common.vec_env").DummyVecEnv([Fetch] * ENVS)
    buffer = her.HerReplayBuffer(capacity, Fetch.observation_space, Fetch.action_space, envs, "cpu", ENVS)
    actions, rewards = np.ones((ENVS, 4), np.float32), -np.ones(ENVS)
    for obs in batches:
        for t in range(LENGTH):
            before, after = ({key: value[at] for key, value in obs.items()} for at in (t, t + 1))
            buffer.add(before, after, actions, rewards, np.full(ENVS, t == LENGTH - 1), [{}] * ENVS)
    return buffer


@pytest.mark.parametrize("who", ["fastrl", BASELINE, "SB3"])
@pytest.mark.parametrize("row", HINDSIGHT.values())
def test_hindsight(race, sized, row, who):
    """SB3 returns tensors in both rows, and NumPy arrays."""
    device = None if row is HINDSIGHT[None] else "cpu"
    if device:
        pytest.importorskip("torch")
    capacity = sized(100_000, 10_000)
    batches = list(fetch_episodes(capacity // LENGTH))
    if who == "fastrl":
        both = Fetch.observation_space, Fetch.action_space
        buffer = fastrl.HindsightReplayBuffer(
            capacity, *both, Fetch.compute_reward, num_envs=ENVS, device=device
        )
        rewards, last = -np.ones((LENGTH, ENVS)), np.mgrid[:LENGTH, :ENVS][0] == LENGTH - 1
        for obs in batches:
            buffer.extend(obs, np.ones((LENGTH, ENVS, 4)), rewards, None, np.zeros_like(last), last)
    else:
        buffer = NumpyHindsight(batches) if who == BASELINE else sb3_hindsight(capacity, batches)
    batch = race(row, who, partial(buffer.sample, 256))
    next_obs, rewards = (batch.next_observations, batch.rewards) if who == "SB3" else (batch[3], batch[2])
    achieved, desired = (np.asarray(next_obs[key]) for key in ("achieved_goal", "desired_goal"))
    relabelled = desired[:, 0] >= 0
    assert relabelled.sum() in (204, 205)
    assert (desired[:, 0] == achieved[:, 0])[relabelled].all()
    assert (desired[:, 1] >= achieved[:, 1])[relabelled].all()
    np.testing.assert_array_equal(np.ravel(rewards), Fetch.compute_reward(achieved, desired, None))


@pytest.mark.parametrize("who", ["fastrl", BASELINE])
@pytest.mark.parametrize("row", EXTEND.values())
def test_extend_by_a_writer(race, sized, row, who):
    """NumPy copies each array into one like it. Neither side touches a page for the first time."""
    count, cartpole = sized(1_000_000, 10_000), row is EXTEND["CartPole"]
    obs, next_obs = RNG.random((2, count, 4 if cartpole else 17), np.float32)
    actions = RNG.integers(2, size=count) if cartpole else RNG.random((count, 6), np.float32)
    rewards, terminated = 1 + RNG.random(count, np.float32), RNG.random(count) < 0.001
    steps = obs, actions, rewards, next_obs, terminated, np.arange(count) % 1000 == 999
    if who == BASELINE:
        stored = [np.empty_like(array) for array in steps]
        race(row, who, lambda: [np.copyto(*pair) for pair in zip(stored, steps, strict=True)])
    else:
        action_space = spaces.Discrete(2) if cartpole else (6, "float32")
        buffer = fastrl.ReplayBuffer(count, (obs.shape[1], "float32"), action_space)
        race(row, who, partial(buffer.writer().extend, *steps))
        stored = buffer.rows()
    assert all(map(np.array_equal, stored[:5], steps))
