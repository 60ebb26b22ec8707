"""Double-DQN targets in float32."""

from collections import deque
from itertools import repeat
from types import SimpleNamespace

import numpy as np
import pytest

import fastrl
from fastrl._bench.cases import limits, originals, plain
from fastrl._bench.cases.originals import ORIGINAL
from fastrl._bench.cases.plain_buffers import NumpyReplay
from fastrl._bench.rows import BASELINE, LIMIT, OURS, RETURNS, Race

CALLS = 20
SMALL = Race(RETURNS, "Double DQN targets, batch size 128, 2 actions", 10, limit=limits.COPY)
LARGE = Race(RETURNS, "Double DQN targets, batch size 4,096, 18 actions", 14, limit=limits.COPY)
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
