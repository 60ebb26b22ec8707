"""Whole Stable-Baselines3 runs with our classes and with its own. A seed gives both the same work."""

import gymnasium as gym
import numpy as np
import pytest

from fastrl._bench.rows import SB3, Race

RUNS = {  # algorithm, environments, steps, settings
    "SB3's DQN, 1 CartPole, per step": ("DQN", 1, 1024, {}),
    "SB3's PPO, 1 CartPole, per step": ("PPO", 1, 512, {"n_steps": 512}),
    "SB3's PPO, 64 CartPoles, per step": ("PPO", 64, 8192, {"n_steps": 64, "batch_size": 1024}),
    "SB3's A2C, 64 CartPoles, per step": ("A2C", 64, 16000, {}),
}


@pytest.mark.usefixtures("one_torch_thread")
@pytest.mark.parametrize("who", ["fastrl", "SB3"])
@pytest.mark.parametrize("work", RUNS, ids=lambda work: "{}-{}".format(*RUNS[work]))
def test_sb3_run(race, sized, work, who):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv

    from fastrl.integrations.sb3 import ReplayBuffer, RolloutBuffer, VecEnv

    name, count, steps, settings = RUNS[work]
    if who == "fastrl":
        buffer = (
            {"replay_buffer_class": ReplayBuffer}
            if name == "DQN"
            else {"rollout_buffer_class": RolloutBuffer}
        )
        settings = settings | buffer

    def run(steps, **changes):
        if who == "fastrl":
            envs = VecEnv("CartPole-v1", count)
        else:
            envs = DummyVecEnv([lambda: gym.make("CartPole-v1")] * count)
        model = getattr(sb3, name)("MlpPolicy", envs, seed=0, device="cpu", **settings | changes)
        return model.learn(steps)

    short = {"n_steps": 16, "batch_size": 16 * count, "n_epochs": 1} if name == "PPO" else {}
    steps, changes = sized((steps, {}), (128, short))
    if sized(True, False):
        run(128, **short)  # imports stay out of the timing
    model = race(Race(SB3, work), who, lambda: run(steps, **changes), items=steps, rounds=3)
    assert model.num_timesteps >= steps
    assert np.isfinite(model.logger.name_to_value["train/loss" if name == "DQN" else "train/value_loss"])
