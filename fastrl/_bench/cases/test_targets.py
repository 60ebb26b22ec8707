"""One-step targets in float32, with one transition in twenty terminated."""

from collections import deque
from itertools import repeat
from types import SimpleNamespace

import numpy as np
import pytest

import fastrl
from fastrl._bench.cases import limits, originals, plain
from fastrl._bench.cases.plain_buffers import NumpyReplay
from fastrl._bench.rows import BASELINE, LIMIT, ORIGINAL, OURS, RETURNS, Race

CALLS = 20
SMALL = Race(RETURNS, "Double DQN targets, batch size 128, 2 actions", 10, limit=limits.COPY)
LARGE = Race(RETURNS, "Double DQN targets, batch size 4,096, 18 actions", 14, limit=limits.COPY)
SOFT = Race(RETURNS, "SAC targets, batch size 256, 2 critics", 8)
CATEGORICAL = Race(
    RETURNS, "C51 targets, batch size 512, 18 actions, 51 atoms", peer_targets={"torch": 8}, limit=limits.COPY
)
QUANTILE = Race(RETURNS, "QR-DQN targets, batch size 512, 18 actions, 200 quantiles", 3, limit=limits.COPY)
BATCH = Race(RETURNS, "Sample 128 CartPole transitions of 2,000, with their Double DQN targets")


@pytest.mark.hot_path
@pytest.mark.parametrize("who", [*OURS, BASELINE, LIMIT])
@pytest.mark.parametrize(("row", "rows", "actions"), [(SMALL, 128, 2), (LARGE, 4096, 18)])
def test_targets(race, row, who, rows, actions):
    if who == LIMIT:  # the online values, and for each row a target value, a reward, a flag and the result
        race(row, who, limits.copy(rows * (4 * actions + 13)))
        return
    rng = np.random.default_rng(0)
    target, online = rng.random((2, rows, actions), np.float32)
    rewards, terminated, index = rng.random(rows, np.float32), rng.random(rows) < 0.05, np.arange(rows)

    def ours():
        for _ in repeat(None, CALLS):
            result = fastrl.q_targets(rewards, terminated, target, next_q_online=online, gamma=0.99)
        return result

    def numpy():
        for _ in repeat(None, CALLS):
            result = rewards + 0.99 * target[index, online.argmax(1)] * ~terminated
        return result

    result = race(row, who, numpy if who == BASELINE else ours, items=CALLS)
    np.testing.assert_allclose(result, plain.double_q_targets(rewards, terminated, target, online), 1e-6)


def transitions(rows):
    rng = np.random.default_rng(1)
    return rng.random(rows, np.float32), rng.random(rows) < 0.05


@pytest.mark.parametrize("who", ["fastrl", BASELINE])
@pytest.mark.parametrize("row", [SOFT])
def test_soft_targets(race, row, who):
    rng, (rewards, terminated) = np.random.default_rng(0), transitions(256)
    next_q, logs = rng.random((256, 2), np.float32), -rng.random(256, np.float32)

    def ours():
        for _ in repeat(None, CALLS):
            result = fastrl.soft_targets(rewards, terminated, next_q, logs, alpha=0.2)
        return result

    def numpy():  # three times as fast as with `next_q.min(1)`
        for _ in repeat(None, CALLS):
            result = rewards + 0.99 * (np.minimum(next_q[:, 0], next_q[:, 1]) - 0.2 * logs) * ~terminated
        return result

    result = race(row, who, numpy if who == BASELINE else ours, items=CALLS)
    np.testing.assert_allclose(result, rewards + 0.99 * ~terminated * (next_q.min(1) - 0.2 * logs), 1e-6)


def torch_projection(rewards, terminated, probs, support):
    """As C51 scripts have it, for atoms from -10 to 10."""
    import torch

    rows, _, atoms = probs.shape
    index = torch.arange(rows, device=probs.device)
    offsets = index[:, None] * atoms

    def project():
        chosen = probs[index, (probs * support).sum(2).argmax(1)]
        points = rewards[:, None] + 0.99 * support * ~terminated[:, None]
        places = (points.clamp(-10, 10) + 10) * ((atoms - 1) / 20)
        low, high, targets = places.floor(), places.ceil(), torch.zeros_like(chosen)
        shares = chosen * (high + (low == high) - places), chosen * (places - low)
        for atom, share in zip((low, high), shares, strict=True):
            targets.view(-1).index_add_(0, (atom.long() + offsets).view(-1), share.view(-1))
        return targets

    return project


@pytest.mark.parametrize("who", ["fastrl", BASELINE, "torch", LIMIT])
@pytest.mark.parametrize("row", [CATEGORICAL])
def test_categorical_targets(race, sized, row, who):
    rewards, terminated = steps = transitions(rows := sized(512, 32))
    probs = np.float32(np.random.default_rng(0).dirichlet(np.ones(51), (rows, 18)))
    support, index = np.linspace(-10, 10, 51, dtype=np.float32), np.arange(rows)
    if who == LIMIT:
        race(row, who, limits.copy(probs.nbytes + rows * 4 * 51))
        return

    def numpy():
        chosen = probs[index, (probs.reshape(-1, 51) @ support).reshape(rows, 18).argmax(1)]
        places = (rewards[:, None] + 0.99 * support * ~terminated[:, None]).clip(-10, 10) * 2.5 + 25
        low = np.minimum(np.floor(places), 49)
        risen, at = chosen * (places - low), (low.astype(int) + 51 * index[:, None]).ravel()
        targets = np.bincount(at, (chosen - risen).ravel(), chosen.size)
        return (targets + np.bincount(at + 1, risen.ravel(), chosen.size)).reshape(rows, 51)

    call = numpy if who == BASELINE else lambda: fastrl.categorical_targets(*steps, probs, support)
    if who == "torch":
        call = torch_projection(*map(pytest.importorskip("torch").from_numpy, (*steps, probs, support)))
    np.testing.assert_allclose(race(row, who, call), numpy(), atol=2e-5)


@pytest.mark.parametrize("who", ["fastrl", BASELINE, LIMIT])
@pytest.mark.parametrize("row", [QUANTILE])
def test_quantile_targets(race, sized, row, who):
    rewards, terminated = transitions(rows := sized(512, 32))
    quantiles, index = np.random.default_rng(0).random((rows, 18, 200), np.float32), np.arange(rows)
    if who == LIMIT:
        race(row, who, limits.copy(quantiles.nbytes + rows * 4 * 200))
        return

    def numpy():
        chosen = quantiles[index, quantiles.mean(2).argmax(1)]
        return rewards[:, None] + (np.float32(0.99) * ~terminated)[:, None] * chosen

    call = numpy if who == BASELINE else lambda: fastrl.quantile_targets(rewards, terminated, quantiles)
    np.testing.assert_allclose(race(row, who, call), numpy(), 1e-6)


class Values(np.ndarray):
    """What the original script's networks return."""

    def numpy(self):
        return np.array(self)


@pytest.mark.parametrize("who", ["fastrl", BASELINE, ORIGINAL])
@pytest.mark.parametrize("row", [BATCH])
def test_batch_with_targets(race, row, who):
    """The networks are left out: every state has the same values, so that each target is 1 + 0.95 * 3."""
    online, target = np.tile(np.float32([[[0, 1]], [[5, 3]]]), (1, 128, 1))
    states = np.random.default_rng(0).random((2000, 4), np.float32)
    if who == ORIGINAL:
        script = originals.load("double_dqn", absent=["tensorflow", "tensorlayer", "gym"])
        agent = SimpleNamespace(memory=deque((s, 0, s, 1.0, False) for s in states), batch=128, gamma=0.95)
        agent.Q_network, agent.target_Q_network = lambda _: online.view(Values), lambda _: target
        targets = race(row, who, lambda: script.Double_DQN.process_data(agent))[1][:, 0]
    else:
        buffer = NumpyReplay(2000, 4) if who == BASELINE else fastrl.ReplayBuffer(2000, (4, "f4"), ((), int))
        for state in states:
            buffer.add(state, 0, 1.0, state, False, False)

        def ours():
            batch = buffer.sample(128)
            return fastrl.q_targets(batch.rewards, batch.terminated, target, next_q_online=online, gamma=0.95)

        def numpy():
            batch = buffer.sample(128)
            return plain.double_q_targets(batch.rewards, batch.terminated, target, online, 0.95)

        targets = race(row, who, numpy if who == BASELINE else ours)
    np.testing.assert_allclose(targets, np.full(128, 3.85), 1e-6)
