"""Whole training runs on one Gymnasium CartPole, with Stable-Baselines3's default settings on both sides."""

import gymnasium as gym
import pytest
import torch

from benchmarks.rows import Race
from fastrl.agents import DQNSettings, PPOSettings, train

STEPS = 6144
ROWS = {
    "DQN": Race("Training", "DQN on CartPole, whole run, torch learner, a step", target=1.5),
    "PPO": Race("Training", "PPO on CartPole, whole run, torch learner, a step", target=1.5),
}


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def ours(algorithm, steps):
    """Also plays the 20 closing evaluation episodes, which the peer is spared."""
    kind = {"DQN": DQNSettings, "PPO": PPOSettings}[algorithm]
    return train("CartPole-v1", kind.preset("sb3", steps=steps, evaluations=0, learner="torch")).steps


def stable_baselines3(algorithm, steps):
    kind = getattr(pytest.importorskip("stable_baselines3"), algorithm)
    return kind("MlpPolicy", gym.make("CartPole-v1"), seed=0, device="cpu").learn(steps).num_timesteps


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("who", ["fastrl", "SB3"])
@pytest.mark.parametrize("algorithm", ROWS)
def test_training_run(race, sized, algorithm, who):
    run = ours if who == "fastrl" else stable_baselines3
    steps = sized(STEPS, 2048)
    if steps == STEPS:
        run(algorithm, 200)  # imports stay out of the timing
    assert race(ROWS[algorithm], who, lambda: run(algorithm, steps), items=steps, rounds=2) == steps
