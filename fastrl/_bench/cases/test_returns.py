"""GAE in float32, with one step in a hundred ending an episode, and an epoch of PPO batches."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import fastrl
from fastrl._bench.cases import plain
from fastrl._bench.rows import OURS, RETURNS, Race

OBSERVATIONS, ACTIONS = spaces.Box(-5, 5, (4,)), spaces.Discrete(2)
GAE_ROWS = {
    "narrow": ((2048, 1), Race(RETURNS, "GAE, 2,048 steps × 1 environment", 1.5)),
    "typical": ((128, 64), Race(RETURNS, "GAE, 128 × 64", 8, headline="GAE, 128 × 64")),
    "large": ((1024, 4096), Race(RETURNS, "GAE, 1,024 × 4,096", 4)),
    "reused": ((1024, 4096), Race(RETURNS, "GAE, 1,024 × 4,096, with `out=`", 4)),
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
        returns = buffer.returns
    elif who == "Tianshou":  # its bare kernel, with the inputs laid out and masked for it beforehand
        kernel = pytest.importorskip("tianshou.algorithm.algorithm_base")._gae
        following = np.vstack([values[1:], last]) * ~terminated
        cut = np.vstack([terminated[:-1], np.ones(shape[1], bool)])  # it lays the environments end to end
        v, v_next, r, ends = (array.T.ravel() for array in (values, following, rewards, cut))
        advantages = race(row, who, lambda: kernel(v, v_next, r, ends, 0.99, 0.95))
        returns = advantages.reshape(shape[::-1]).T + values
    else:
        out = (rewards.copy(), rewards.copy()) if "out=" in row.work else None
        _, returns = race(
            row, who, lambda: fastrl.gae(rewards, values, terminated, last, gamma=0.99, lam=0.95, out=out)
        )
    np.testing.assert_allclose(returns, plain.vtrace(rewards, values, terminated, last), 1e-4, 1e-5)


@pytest.mark.parametrize("who", ["fastrl", "SB3"])
def test_epoch(race, who):
    zeros, numbers = np.zeros(64, np.float32), np.arange(128 * 64, dtype=np.float32).reshape(128, 64)
    if who == "SB3":
        buffer = sb3_rollout(128, 64)
        buffer.full, buffer.values, batches = True, numbers, buffer.get
    else:
        buffer = fastrl.VectorRolloutBuffer(128, 64, OBSERVATIONS, ACTIONS, device="cpu")
        for values in numbers:
            buffer.add(np.zeros((64, 4)), zeros, zeros, zeros, zeros, values, zeros)
        buffer.finish(zeros)
        batches = buffer.batches

    def epoch():
        for _ in batches(256):
            pass

    race(Race(RETURNS, "A PPO epoch as tensors, 8,192 CartPole steps, batch size 256", 8), who, epoch)
    seen = torch.cat([batch.old_values if who == "SB3" else batch.values for batch in batches(256)])
    np.testing.assert_array_equal(np.sort(seen.numpy()), numbers.ravel())
