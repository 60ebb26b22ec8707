"""One update of each learner, which is what `learner="auto"` is fitted to."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces

from benchmarks.rows import Race
from fastrl.agents import DQNSettings
from tests.agents.helpers import learner_for

CASES = [(width, rows, 1) for width in (64, 256, 1024) for rows in (32, 256)]
CASES += [(width, rows, 2) for width in (512, 1024) for rows in (32, 256)]


@pytest.mark.parametrize("who", ["fastrl", "torch learner"])
@pytest.mark.parametrize(("width", "rows", "threads"), CASES)
def test_update(race, sized, width, rows, threads, who):
    name = "native" if who == "fastrl" else "torch"
    settings = DQNSettings.preset("sb3", hidden=(sized(width, 8),) * 2, learner=name, threads=threads)
    learner = learner_for(settings, spaces.Box(-1, 1, (4,)), spaces.Discrete(2))
    rng = np.random.default_rng(0)
    (obs, next_obs), rewards = rng.standard_normal((2, rows, 4), np.float32), rng.random(rows, np.float32)
    batch = SimpleNamespace(
        obs=obs, next_obs=next_obs, actions=rng.integers(2, size=rows), rewards=rewards,
        discounts=np.full(rows, 0.99, np.float32), terminated=rewards < 0.05,
    )  # fmt: skip
    updates = sized(2 + 200_000_000 // (rows * width * width), 2)

    def learn():
        torch.set_num_threads(threads)  # the race holds it to one
        return [learner.learn(batch, 1e-4)[0] for _ in range(updates)]

    work = f"One DQN update, two layers of {width:,}, {rows} rows" + ", torch on 2 threads" * (threads == 2)
    with learner.running(lambda: None):
        losses = race(Race("Training", work), who, learn, items=updates, rounds=sized(7, 1))
    assert np.isfinite(losses).all()
