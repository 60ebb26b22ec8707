"""Double-DQN targets in float32."""

from itertools import repeat

import numpy as np
import pytest

import fastrl
from fastrl._bench.cases import plain
from fastrl._bench.rows import OURS, RETURNS, Race

CALLS = 100


@pytest.mark.parametrize("who", [*OURS, "NumPy"])
@pytest.mark.parametrize(("rows", "actions"), [(128, 2), (4096, 18)])
def test_targets(race, who, rows, actions):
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

    row = Race(RETURNS, f"Double DQN targets, batch size {rows:,}, {actions} actions", 10)
    result = race(row, who, numpy if who == "NumPy" else ours, items=CALLS)
    np.testing.assert_allclose(result, plain.double_q_targets(rewards, terminated, target, online), 1e-6)
