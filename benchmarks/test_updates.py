"""The gradient steps of each learner, by the size of the network and of the batch."""

import math

import pytest

import fastrl
from fastrl._bench.rows import TORCH_LEARNER, TRAINING, Race
from fastrl.agents import DQNSettings, train

CASES = [(width, batch_size, 1) for width in (64, 256, 1024) for batch_size in (32, 256)]
CASES += [(width, batch_size, 2) for width in (512, 1024) for batch_size in (32, 256)]
STEPS = 32


@pytest.mark.parametrize("who", ["fastrl", TORCH_LEARNER])
@pytest.mark.parametrize(("width", "batch_size", "threads"), CASES)
def test_update(race, sized, width, batch_size, threads, who):
    """A run of a few environment steps and then many gradient steps, which take nearly all its time."""
    learner, cost = ("native", 0) if who == "fastrl" else ("torch", 4_000_000)  # in weights × batch size
    updates = sized(16 + 800_000_000 // (batch_size * width * width + cost), 2)

    def run(width, updates):
        settings = DQNSettings.preset(
            "sb3", hidden=(width, width), batch_size=batch_size, learner=learner, threads=threads,
            steps=STEPS, learning_starts=STEPS - 1, train_every=STEPS, updates=updates, buffer_size=1000,
            evaluations=0, eval_max_steps=1,
        )  # fmt: skip
        return train(fastrl.make_vec("CartPole-v1", 1), settings)

    run(8, 1)  # imports stay out of the timing
    work = f"DQN gradient step, 2 × {width:,} units, batch size {batch_size}"
    work += ", on 2 threads" * (threads == 2)
    row = Race(TRAINING, work, parallel=threads == 2)
    result = race(row, who, lambda: run(sized(width, 8), updates), items=updates, rounds=sized(5, 1))
    assert result.learner == learner
    assert math.isfinite(result.metrics[-1]["loss"])
