"""Training seconds until PPO solves CartPole, with each side's tuned settings.

Both are evaluated about every 1,000 steps on ten episodes, off the clock, and stop at the first mean of 475.
"""

import math
import statistics
import time

import numpy as np
import pytest

import fastrl
from fastrl._bench.rows import TRAINING, Figure
from fastrl.agents import PPOSettings, train

pytestmark = pytest.mark.usefixtures("one_torch_thread")
ENV, GOAL, FIRST_SEED = "CartPole-v1", 475, 1000  # the preset was tuned on seeds below 100
WORK = f"PPO to a return of {GOAL} on {ENV}, tuned, median of 10 seeds"
ZOO = {
    "n_steps": 32,
    "batch_size": 256,
    "gae_lambda": 0.8,
    "gamma": 0.98,
    "n_epochs": 20,
}  # in 8 environments
ZOO |= {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
ZOO_STEPS = 100_000


def our_seconds(seed):
    result = train(ENV, PPOSettings.preset("tuned", seed=seed, stop_return=GOAL, threads=1))
    return result.seconds if result.metrics[-1]["eval_return"] >= GOAL else math.inf


def sb3_seconds(seed, goal):
    sb3 = pytest.importorskip("stable_baselines3")
    judges = fastrl.make_vec(ENV, 10)

    def mean_return():
        (obs, _), returns, playing = judges.reset(seed=seed), np.zeros(10), np.ones(10, bool)
        while playing.any():
            obs, rewards, terminated, truncated, _ = judges.step(model.predict(obs, deterministic=True)[0])
            returns, playing = returns + rewards * playing, playing & ~(terminated | truncated)
        return returns.mean()

    class Clock(sb3.common.callbacks.BaseCallback):
        seconds, reached = 0.0, False

        def _on_training_start(self):
            self.start = time.perf_counter()

        def _on_rollout_start(self):
            if model.num_timesteps and model.num_timesteps % 1024 == 0:
                self.seconds += time.perf_counter() - self.start
                self.reached, self.start = mean_return() >= goal, time.perf_counter()

        def _on_step(self):
            return not self.reached

    model = sb3.PPO("MlpPolicy", sb3.common.env_util.make_vec_env(ENV, 8), seed=seed, device="cpu", **ZOO)
    model.learn(ZOO_STEPS, clock := Clock())
    return clock.seconds if clock.reached else math.inf


@pytest.fixture
def median(sized):
    seeds = range(FIRST_SEED, FIRST_SEED + sized(10, 1, compared=1))
    return lambda seconds: statistics.median(map(seconds, seeds))


def test_seconds(record, median):
    figure = Figure(TRAINING, f"{WORK}: training time", "ms")
    assert math.isfinite(record(figure, lambda: 1000 * median(our_seconds)))


def test_speed_up(record, median, sized):
    goal = sized(GOAL, 0, compared=0)
    figure = Figure(
        TRAINING,
        f"{WORK}: speed-up over SB3 with its zoo's settings",
        "x",
        at_least=200,
        higher_is_better=True,
    )
    assert (
        0
        < record(figure, lambda: median(lambda seed: sb3_seconds(seed, goal)) / median(our_seconds))
        < math.inf
    )
