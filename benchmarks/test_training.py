"""Whole training runs, set-up included, with Stable-Baselines3's default hyperparameters on both sides.

SB3 always has Gymnasium's environments. Where a row has three contestants, "fastrl" is the native learner.
"""

import math
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.trainers import Job, make_sb3, train_fastrl
from fastrl._bench.rows import TORCH_LEARNER, TRAINING, Race
from fastrl.agents._nn.torch.adam import training_threads

pytestmark = pytest.mark.usefixtures("one_torch_thread")
TARGETS = {"DQN": 100, "PPO": 70}  # in the compiled CartPole
LOSSES = {"DQN": "loss", "PPO": "policy_loss", "SAC": "critic_loss", "TD3": "critic_loss"}
ONE_THREAD = "fastrl on one thread"
THREE = ["fastrl", TORCH_LEARNER, "SB3"]
each_algorithm = pytest.mark.parametrize("algorithm", TARGETS)


def one_rollout(job, steps):
    """A run shorter than PPO's default rollout, with as many updates for each step."""
    return replace(job, steps=steps, changes={"rollout_steps": steps} if job.algorithm == "PPO" else {})


@pytest.fixture
def race_job(race, sized):
    """`rounds` is for the native learner, whose runs are short; the others get `slow_rounds`."""

    def start(row, who, job, *, learner="native", make_env=gym.make, rounds=9, slow_rounds=1):
        learner = learner if who == "fastrl" else "torch"

        def run(job):
            if who == "SB3":
                pytest.importorskip("stable_baselines3")
                return make_sb3(job, gym.make(job.env)).learn(job.steps)
            return train_fastrl(job, make_env(job.env), learner=learner)

        tiny = one_rollout(replace(job, width=8), 128 if job.algorithm == "DQN" else 64)
        job = sized(job, tiny)
        if job is not tiny:
            run(tiny)  # imports stay out of the timing
        rounds = rounds if learner == "native" else slow_rounds
        result = race(row, who, lambda: run(job), items=job.steps, rounds=rounds)
        if who == "SB3":
            assert result.num_timesteps == job.steps
        else:
            assert (result.steps, result.learner) == (job.steps, learner)
            assert math.isfinite(result.metrics[-1][LOSSES[job.algorithm]])

    return start


@pytest.mark.parametrize("who", ["fastrl", "SB3"])
@each_algorithm
def test_native_learner(race_job, algorithm, who):
    row = Race(TRAINING, f"{algorithm} on Gymnasium's CartPole, per step", 40)
    race_job(row, who, Job(algorithm, "CartPole-v1", 8192), slow_rounds=2)


@pytest.mark.parametrize("who", ["fastrl", "SB3"])
@each_algorithm
def test_torch_learner(race_job, algorithm, who):
    row = Race(TRAINING, f"{algorithm} on CartPole with the torch learner, per step", 1.5)
    race_job(row, who, Job(algorithm, "CartPole-v1", 4096), learner="torch")


@pytest.mark.parametrize("who", ["fastrl", "SB3"])
@each_algorithm
def test_by_id(race_job, algorithm, who):
    name = f"{algorithm} on CartPole"
    row = Race(TRAINING, f"{name}-v1 by id, per step", TARGETS[algorithm], headline=f"{name}, whole run")
    race_job(row, who, Job(algorithm, "CartPole-v1", 8192), make_env=str, slow_rounds=2)


@pytest.mark.parametrize("who", ["fastrl", ONE_THREAD])
@each_algorithm
def test_two_threads(race, sized, algorithm, who):
    work = f"{algorithm} on CartPole-v1 by id, 2 × 256 units, on two threads, per step"
    row = Race(TRAINING, work, peer_targets={ONE_THREAD: 1.6}, parallel=True)
    job = Job(algorithm, "CartPole-v1", 4096, 256)
    job, threads = sized(job, one_rollout(job, 128)), 2 if who == "fastrl" else 1
    result = race(row, who, lambda: train_fastrl(job, job.env, threads=threads), items=job.steps, rounds=5)
    assert math.isfinite(result.metrics[-1][LOSSES[algorithm]])


@pytest.mark.parametrize("who", THREE)
def test_mujoco(race_job, who):
    pytest.importorskip("mujoco")
    row = Race(TRAINING, "PPO on Hopper-v5, per step", peer_targets={"SB3": 1})
    race_job(row, who, Job("PPO", "Hopper-v5", 4096), rounds=3)


@pytest.mark.parametrize("who", ["fastrl", "SB3"])
@pytest.mark.parametrize(("threads", "target"), [(1, 1.5), (2, 2.4)])
@pytest.mark.parametrize("algorithm", ["SAC", "TD3"])
def test_twin_critics(race, sized, algorithm, threads, target, who):
    """Each step after the first hundred has an update. SB3's TD3 gets the noise that it otherwise lacks."""
    pytest.importorskip("mujoco")
    job, options = Job(algorithm, "Hopper-v5", sized(600, 104, compared=250), 256), {}
    if who == "SB3" and algorithm == "TD3":
        options["action_noise"] = pytest.importorskip("stable_baselines3.common.noise").NormalActionNoise(
            np.zeros(3), np.full(3, 0.1)
        )

    def run(job):
        if who == "fastrl":
            result = train_fastrl(job, job.env, threads=threads)
            assert math.isfinite(result.metrics[-1][LOSSES[algorithm]])
            return result.steps
        pytest.importorskip("stable_baselines3")
        with training_threads(threads):
            return make_sb3(job, gym.make(job.env), **options).learn(job.steps).num_timesteps

    run(replace(job, steps=101, width=8))  # imports stay out of the timing
    work = f"{algorithm} on Hopper-v5, 2 × 256 units, batch size 256" + ", on two threads" * (threads == 2)
    row = Race(TRAINING, f"{work}, per step", target, parallel=threads == 2)
    assert race(row, who, lambda: run(job), items=job.steps, rounds=3) == job.steps


@pytest.mark.parametrize("who", THREE)
@pytest.mark.parametrize(("width", "rounds"), [(256, 3), (1024, 1)])
@each_algorithm
def test_width(race_job, sized, algorithm, width, rounds, who):
    row = Race(TRAINING, f"{algorithm} on CartPole, 2 × {width:,} units, per step", peer_targets={"SB3": 1})
    job = Job(algorithm, "CartPole-v1", 2048, width)
    race_job(
        row, who, one_rollout(job, sized(1024, 0, compared=256)) if width == 1024 else job, rounds=rounds
    )
