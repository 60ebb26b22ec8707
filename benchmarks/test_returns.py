"""GAE in float32, with one step in a hundred ending an episode, and an epoch of PPO batches."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import fastrl
from benchmarks.rows import OURS, Race

OBSERVATIONS, ACTIONS = spaces.Box(-5, 5, (4,)), spaces.Discrete(2)
GAE_ROWS = {
    "narrow": ((2048, 1), Race("Returns and targets", "GAE, 2,048 × 1", 1.5)),
    "typical": ((128, 64), Race("Returns and targets", "GAE, 128 × 64", 8)),
    "large": ((1024, 4096), Race("Returns and targets", "GAE, 1,024 × 4,096", 4)),
    "reused": ((1024, 4096), Race("Returns and targets", "GAE, 1,024 × 4,096, with out=", 4)),
}


def sb3_rollout(steps, envs):
    buffers = pytest.importorskip("stable_baselines3.common.buffers")
    return buffers.RolloutBuffer(steps, OBSERVATIONS, ACTIONS, "cpu", gae_lambda=0.95, n_envs=envs)


@pytest.mark.parametrize("who", [*OURS, "Tianshou", "SB3"])
@pytest.mark.parametrize("case", GAE_ROWS)
def test_gae(race, sized, who, case):
    shape, row = GAE_ROWS[case]
    shape = sized(shape, (16, 4))
    rng = np.random.default_rng(0)
    rewards, values = rng.random((2, *shape), np.float32)
    terminated, last = rng.random(shape) < 0.01, np.zeros(shape[1], np.float32)
    if who == "SB3":
        buffer = sb3_rollout(*shape)
        buffer.rewards, buffer.values, buffer.episode_starts[1:] = rewards, values, terminated[:-1]
        last_tensor = torch.from_numpy(last)
        race(row, who, lambda: buffer.compute_returns_and_advantage(last_tensor, terminated[-1]))
    elif who == "Tianshou":  # its bare kernel, with the inputs laid out and masked for it beforehand
        kernel = pytest.importorskip("tianshou.algorithm.algorithm_base")._gae
        following = np.vstack([values[1:], last]) * ~terminated
        v, v_next, r, ends = (array.T.ravel() for array in (values, following, rewards, terminated))
        race(row, who, lambda: kernel(v, v_next, r, ends, 0.99, 0.95))
    else:
        out = (rewards.copy(), rewards.copy()) if "out=" in row.work else None
        race(row, who, lambda: fastrl.gae(rewards, values, terminated, last, gamma=0.99, lam=0.95, out=out))


@pytest.mark.parametrize("who", ["fastrl", "SB3"])
def test_epoch(race, who):
    zeros = np.zeros(64, np.float32)
    if who == "SB3":
        buffer = sb3_rollout(128, 64)
        buffer.full, batches = True, buffer.get
    else:
        buffer = fastrl.VectorRolloutBuffer(128, 64, OBSERVATIONS, ACTIONS, device="cpu")
        for _ in range(128):
            buffer.add(np.zeros((64, 4)), *[zeros] * 6)
        buffer.finish(zeros)
        batches = buffer.batches

    def epoch():
        for _ in batches(256):
            pass

    race(Race("Returns and targets", "An epoch of tensors, 8,192 CartPole rows by 256", 8), who, epoch)
