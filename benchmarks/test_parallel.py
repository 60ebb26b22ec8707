"""The worker pool and environments in worker processes."""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import gymnasium
import numpy as np
import psutil
import pytest

from benchmarks.rows import Figure, Race
from fastrl.parallel import WorkerPool, WorkerVectorEnv

SECTION = "Workers and environments"
ROUND_TRIP = Race(SECTION, "Pool round trip, empty task, 2 workers", 2)
CARTPOLES = Race(
    SECTION,
    "64 Python CartPoles in worker processes, per step",
    peer_targets={"Gymnasium AsyncVectorEnv": 15},
)
NO_WORKERS = Race(SECTION, "64 Python CartPoles, 2 workers against none, per step")
SECOND_WORKER = Figure(SECTION, "16 environments of 1 ms a step: 2 workers against 1", "x", at_least=1.8)
CROWDED = Figure(SECTION, "16 environments of 1 ms a step: 8 workers against 2", "x", at_least=0.8)
IDLE = Figure(SECTION, "CPU used by 4 idle workers", "%", at_most=0.1)

FORK = multiprocessing.get_context("fork")  # the quickest way for the peers to start 64 processes
cartpole = partial(gymnasium.make, "CartPole-v1")


@pytest.mark.parametrize("who", ["fastrl", "multiprocessing.Pool", "ProcessPoolExecutor"])
def test_pool_round_trip(race, who):
    if who == "fastrl":
        pool, trip = WorkerPool(lambda: int, 2), lambda: pool.submit().result()
    elif who == "multiprocessing.Pool":
        pool, trip = FORK.Pool(2), lambda: pool.apply(int)
    else:
        pool, trip = ProcessPoolExecutor(2, FORK), lambda: pool.submit(int).result()
    with pool:
        assert race(ROUND_TRIP, who, lambda: [trip() for _ in range(100)], items=100) == [0] * 100


def subproc_vec_env(factories):
    return pytest.importorskip("stable_baselines3.common.vec_env").SubprocVecEnv(factories, "fork")


VECTOR_ENVS = {
    "fastrl": partial(WorkerVectorEnv, workers=2),
    "Gymnasium AsyncVectorEnv": partial(gymnasium.vector.AsyncVectorEnv, context="fork"),
    "SB3 SubprocVecEnv": subproc_vec_env,
    "Gymnasium SyncVectorEnv": gymnasium.vector.SyncVectorEnv,
}


def race_cartpoles(race, row, who, envs, count, steps):
    """Times `steps` steps of `count` CartPoles under random actions."""
    actions = np.random.default_rng(0).integers(0, 2, (steps, count))

    def run():
        for batch in actions:
            result = envs.step(batch)
        return result[0]

    with closing(envs):
        envs.reset()
        assert race(row, who, run, items=actions.size).shape == (count, 4)


@pytest.mark.parametrize("who", ["fastrl", "Gymnasium AsyncVectorEnv", "SB3 SubprocVecEnv"])
def test_worker_cartpoles(race, sized, who):
    count = sized(64, 2)
    race_cartpoles(race, CARTPOLES, who, VECTOR_ENVS[who]([cartpole] * count), count, 20)


@pytest.mark.parametrize("who", ["fastrl", "Gymnasium SyncVectorEnv"])
def test_worker_cartpoles_against_one_process(race, who):
    race_cartpoles(race, NO_WORKERS, who, VECTOR_ENVS[who]([cartpole] * 64), 64, 20)


def costly_factory():
    """Defined in a function, so that workers get it by value and need not import this module."""

    class Costly(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            end = time.thread_time() + 1e-3
            while time.thread_time() < end:
                pass
            return 0, 0.0, False, False, {}

    return Costly


@pytest.mark.parametrize(
    ("figure", "counts"), [(SECOND_WORKER, (1, 2)), (CROWDED, (2, 8))], ids=["two", "many"]
)
def test_worker_scaling(record, sized, figure, counts):
    def seconds(envs):
        start = time.perf_counter()
        for _ in range(sized(20, 1)):
            envs.step(np.zeros(envs.num_envs, int))
        return time.perf_counter() - start

    with ExitStack() as stack:
        factories = [costly_factory()] * sized(16, 2)
        fewer, more = (stack.enter_context(WorkerVectorEnv(factories, workers=count)) for count in counts)
        fewer.reset()
        more.reset()
        assert record(figure, lambda: statistics.median(seconds(fewer) / seconds(more) for _ in range(5))) > 0


def test_idle_workers(record, sized):
    seconds = sized(2, 0.01)

    def percent():
        workers = psutil.Process().children()
        time.sleep(0.1)
        before = sum(sum(worker.cpu_times()[:2]) for worker in workers)
        time.sleep(seconds)
        return 100 * (sum(sum(worker.cpu_times()[:2]) for worker in workers) - before) / seconds

    with WorkerPool(lambda: abs, 2) as pool, WorkerVectorEnv([cartpole] * 2, workers=2) as envs:
        assert pool.map([-1, -2]) == [1, 2]
        envs.reset()
        record(IDLE, percent)
