"""Whole training runs, set-up included, with Stable-Baselines3's default settings on both sides.

SB3 always has Gymnasium's environments. Where a row has three contestants, "fastrl" is the native learner.
"""

from dataclasses import replace

import gymnasium as gym
import pytest
import torch

import fastrl
from benchmarks.rows import Race
from benchmarks.trainers import Job, make_sb3, train_fastrl

TARGETS = {"DQN": 25, "PPO": 40}
THREE = ["fastrl", "torch learner", "SB3"]
each_algorithm = pytest.mark.parametrize("algorithm", TARGETS)


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def row(work, **targets):
    return Race("Training", f"{work}, a step", **targets)


def one_rollout(job, steps):
    """A run shorter than PPO's default rollout, with as many updates for each step."""
    return replace(job, steps=steps, changes={"rollout_steps": steps} if job.algorithm == "PPO" else {})


def run(who, job, learner, make_env):
    if who == "SB3":
        pytest.importorskip("stable_baselines3")
        return make_sb3(job, gym.make(job.env)).learn(job.steps).num_timesteps
    return train_fastrl(job, make_env(job.env), learner=learner if who == "fastrl" else "torch").steps


@pytest.fixture
def race_job(race, sized, one_thread):
    """`rounds` is for the native learner, whose runs are short; the others get `slow_rounds`."""

    def start(row, who, job, *, learner="native", make_env=gym.make, rounds=9, slow_rounds=1):
        tiny = one_rollout(replace(job, width=8), 128)
        job = sized(job, tiny)
        if job is not tiny:
            run(who, tiny, learner, make_env)  # imports stay out of the timing
        rounds = rounds if who == "fastrl" and learner == "native" else slow_rounds
        steps = race(row, who, lambda: run(who, job, learner, make_env), items=job.steps, rounds=rounds)
        assert steps == job.steps

    return start


@pytest.mark.parametrize("who", ["fastrl", "SB3"])
@each_algorithm
def test_native_learner(race_job, algorithm, who):
    work = row(f"{algorithm} on CartPole, whole run, native learner", target=TARGETS[algorithm])
    race_job(work, who, Job(algorithm, "CartPole-v1", 8192), slow_rounds=2)


@pytest.mark.parametrize("who", ["fastrl", "SB3"])
@each_algorithm
def test_torch_learner(race_job, algorithm, who):
    work = row(f"{algorithm} on CartPole, whole run, torch learner", target=1.5)
    race_job(work, who, Job(algorithm, "CartPole-v1", 4096), learner="torch")


@pytest.mark.parametrize("who", ["fastrl", "SB3"])
@each_algorithm
def test_native_cartpole(race_job, algorithm, who):
    work = row(f"{algorithm} on one native CartPole, native learner")
    race_job(work, who, Job(algorithm, "CartPole-v1", 4096), make_env=lambda name: fastrl.make_vec(name, 1))


@pytest.mark.parametrize("who", THREE)
def test_mujoco(race_job, who):
    pytest.importorskip("mujoco")
    work = row("PPO on Hopper-v5, native learner", peer_targets={"SB3": 1})
    race_job(work, who, Job("PPO", "Hopper-v5", 4096), rounds=3)


@pytest.mark.parametrize("who", THREE)
@pytest.mark.parametrize(("width", "rounds"), [(64, 9), (256, 3), (1024, 1)])
@each_algorithm
def test_width(race_job, algorithm, width, rounds, who):
    work = row(f"{algorithm} on CartPole, two layers of {width:,}, native learner", peer_targets={"SB3": 1})
    job = Job(algorithm, "CartPole-v1", 2048, width)
    race_job(work, who, one_rollout(job, 1024) if width == 1024 else job, rounds=rounds)
