"""GAE in float32, with one step in a hundred ending an episode, and an epoch of PPO batches."""

from collections import namedtuple

import numpy as np
import pytest
from gymnasium import spaces

import fastrl
from fastrl._bench.cases import limits, originals, plain
from fastrl._bench.rows import BASELINE, LIMIT, ORIGINAL, OURS, RETURNS, Race

OBSERVATIONS, ACTIONS = spaces.Box(-5, 5, (4,)), spaces.Discrete(2)
Batch = namedtuple("Batch", "obs actions values log_probs advantages returns")
HOT = pytest.mark.hot_path
GAE_ROWS = [
    pytest.param(
        Race(RETURNS, "GAE, 2,048 steps × 1 environment", 1.5, limit=limits.COPY), 2048, 1, marks=HOT
    ),
    pytest.param(
        Race(RETURNS, "GAE, 128 × 64", 8, headline="GAE, 128 × 64", limit=limits.COPY), 128, 64, marks=HOT
    ),
    (Race(RETURNS, "GAE, 1,024 × 4,096", 4, limit=limits.COPY), 1024, 4096),
    (Race(RETURNS, "GAE, 1,024 × 4,096, with `out=`", 4, limit=limits.COPY), 1024, 4096),
]
OUR_GAE = "fastrl's `gae`"
VTRACE = Race(RETURNS, "V-trace, 1,024 × 64", peer_targets={OUR_GAE: 0.3}, limit=limits.COPY)
RETRACE = Race(RETURNS, "Retrace, 128 × 64", 30, limit=limits.COPY)
NORMALIZED = Race(RETURNS, "`RolloutBuffer`: GAE of 2,048 steps, normalised")
EPOCH = Race(RETURNS, "A PPO epoch as tensors, 8,192 CartPole steps, batch size 256", peer_targets={"SB3": 8})


def rollout(shape):
    """Rewards, values, terminated and the last values."""
    rng = np.random.default_rng(0)
    return *rng.random((2, *shape), np.float32), rng.random(shape) < 0.01, np.zeros(shape[1], np.float32)


def numpy_gae(rewards, values, terminated, last_values, rhos=None):
    """In float32, with only the recurrence in the loop. With `rhos`, V-trace's value targets."""
    discounts = np.float32(0.99) * ~terminated
    advantages = rewards + discounts * np.vstack([values[1:], last_values]) - values
    decays = 0.95 * discounts
    if rhos is not None:
        advantages *= rhos
        decays *= rhos
    if rewards.shape[1] == 1:  # Python's floats are quicker than arrays of one
        steps, ahead = zip(advantages[::-1, 0].tolist(), decays[::-1, 0].tolist(), strict=True), 0
        advantages[::-1, 0] = [ahead := error + decay * ahead for error, decay in steps]
    else:
        for here, decay, ahead in zip(advantages[-2::-1], decays[-2::-1], advantages[:0:-1], strict=True):
            here += decay * ahead
    return advantages, advantages + values


def sb3_rollout(steps, envs):
    buffers = pytest.importorskip("stable_baselines3.common.buffers")
    return buffers.RolloutBuffer(steps, OBSERVATIONS, ACTIONS, "cpu", gae_lambda=0.95, n_envs=envs)


@pytest.mark.parametrize("who", [*OURS, BASELINE, "Tianshou", "SB3", LIMIT])
@pytest.mark.parametrize(("row", "steps", "envs"), GAE_ROWS)
def test_gae(race, sized, row, who, steps, envs):
    shape = sized((steps, envs), (16, min(envs, 4)))
    rewards, values, terminated, last = rollout(shape)
    if who == LIMIT:
        race(row, who, limits.copy(17 * rewards.size))
        return
    if who == BASELINE:
        _, returns = race(row, who, lambda: numpy_gae(rewards, values, terminated, last))
    elif who == "SB3":
        import torch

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


@pytest.mark.parametrize("who", [*OURS, BASELINE, OUR_GAE, LIMIT])
@pytest.mark.parametrize("row", [VTRACE])
def test_vtrace(race, sized, row, who):
    _, values, terminated, last = steps = rollout(sized((1024, 64), (16, 4)))
    log_ratios = np.random.default_rng(1).random(values.shape, np.float32) - 0.5
    if who == LIMIT:
        race(row, who, limits.copy(21 * values.size))
        return

    def numpy_vtrace():
        rhos = np.minimum(np.exp(log_ratios), 1)
        _, targets = numpy_gae(*steps, rhos)
        following = np.float32(0.99) * ~terminated * np.vstack([targets[1:], last])
        return rhos * (steps[0] + following - values), targets

    calls = {BASELINE: numpy_vtrace, OUR_GAE: lambda: fastrl.gae(*steps)}
    _, targets = race(row, who, calls.get(who, lambda: fastrl.vtrace(*steps, log_ratios)))
    rhos = 1 if who == OUR_GAE else np.minimum(np.exp(log_ratios), 1)
    np.testing.assert_allclose(targets, plain.vtrace(*steps, rhos), 1e-4, 1e-5)


@pytest.mark.parametrize("who", [*OURS, BASELINE, LIMIT])
@pytest.mark.parametrize("row", [RETRACE])
def test_retrace(race, sized, row, who):
    rewards, q_values, terminated, _ = rollout(sized((128, 64), (16, 4)))
    next_values, log_ratios = np.random.default_rng(1).random((2, *rewards.shape), np.float32) - 0.5
    if who == LIMIT:
        race(row, who, limits.copy(21 * rewards.size))
        return

    def numpy():
        discounts = np.float32(0.99) * ~terminated
        targets, traces = (
            rewards + discounts * next_values,
            discounts[:-1] * np.minimum(np.exp(log_ratios[1:]), 1),
        )
        targets[:-1] -= traces * q_values[1:]
        for here, trace, ahead in zip(targets[-2::-1], traces[::-1], targets[:0:-1], strict=True):
            here += trace * ahead
        return targets

    steps = rewards, q_values, next_values, terminated, log_ratios
    targets = race(row, who, numpy if who == BASELINE else lambda: fastrl.retrace(*steps))
    ahead = np.minimum(np.exp(log_ratios), 1) * (targets - q_values)
    ahead = np.vstack([ahead[1:], np.zeros_like(ahead[0])])
    np.testing.assert_allclose(targets, rewards + 0.99 * ~terminated * (next_values + ahead), 1e-4, 1e-5)


@pytest.mark.parametrize("who", ["fastrl", BASELINE, ORIGINAL])
@pytest.mark.parametrize("row", [NORMALIZED])
def test_rollout_buffer(race, sized, row, who):
    rewards, values, terminated, _ = steps = rollout((sized(2048, 16), 1))

    def normalize(advantages):
        return (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    if who == BASELINE:
        advantages = race(row, who, lambda: normalize(numpy_gae(*steps)[0]))
    else:
        kind = originals.load("rollout_buffer").RolloutBuffer if who == ORIGINAL else fastrl.RolloutBuffer
        buffer = kind(4, 1, len(rewards), 0.99, 0.95, "cpu")
        for reward, done, value in zip(rewards[:, 0], terminated[:, 0], values[:, 0], strict=True):
            buffer.add(np.zeros(4), np.zeros(1), 0.0, reward, done, value)
        race(row, who, lambda: buffer.compute_returns_and_advantages(0.0))
        advantages = buffer.advantages
    np.testing.assert_allclose(advantages, normalize(plain.vtrace(*steps) - values), 1e-3, 1e-4)


@pytest.mark.parametrize("who", ["fastrl", BASELINE, "SB3"])
@pytest.mark.parametrize("row", [EPOCH])
def test_epoch(race, row, who):
    import torch

    zeros, numbers = np.zeros(64, np.float32), np.arange(128 * 64, dtype=np.float32).reshape(128, 64)
    if who == "SB3":
        buffer = sb3_rollout(128, 64)
        buffer.full, buffer.values, batches = True, numbers, buffer.get
    elif who == BASELINE:
        columns = [np.zeros((numbers.size, 4), np.float32), *(numbers.flatten() for _ in Batch._fields[1:])]
        rng = np.random.default_rng(0)

        def batches(size):
            order = rng.permutation(numbers.size)
            return map(Batch, *(torch.from_numpy(column.take(order, 0)).split(size) for column in columns))

    else:
        buffer = fastrl.VectorRolloutBuffer(128, 64, OBSERVATIONS, ACTIONS, device="cpu")
        for values in numbers:
            buffer.add(np.zeros((64, 4)), zeros, zeros, zeros, zeros, values, zeros)
        buffer.finish(zeros)
        batches = buffer.batches

    def epoch():
        for _ in batches(256):
            pass

    race(row, who, epoch)
    seen = torch.cat([batch.old_values if who == "SB3" else batch.values for batch in batches(256)])
    np.testing.assert_array_equal(np.sort(seen.numpy()), numbers.ravel())
