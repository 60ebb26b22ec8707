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

from fastrl._bench.cases import plain
from fastrl._bench.rows import ENVIRONMENTS, Figure, Race
from fastrl.parallel import WorkerPool, WorkerVectorEnv

ROUND_TRIP = Race(ENVIRONMENTS, "Round trip of an empty task, 2 workers", 2, parallel=True)
CARTPOLES = Race(
    ENVIRONMENTS,
    "64 Python CartPoles in 2 workers, per step",
    peer_targets={"Gymnasium AsyncVectorEnv": 15},
    parallel=True,
)
SpeedUp = partial(Figure, ENVIRONMENTS, unit="x", higher_is_better=True)
SECOND_WORKER = SpeedUp("16 environments of 1 ms per step: speed-up of 2 workers over 1", at_least=1.8)
CROWDED = SpeedUp("The same: speed-up of 8 workers over 2, on 2 cores", at_least=0.8)
IDLE = Figure(ENVIRONMENTS, "CPU used by 4 idle workers", "%", at_most=0.1, timed=False, floor=1)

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
        obs = np.array(race(row, who, run, items=actions.size))
        assert plain.follows_cartpole(obs, actions[0], envs.step(actions[0])[0])


@pytest.mark.parametrize("who", VECTOR_ENVS)
def test_worker_cartpoles(race, sized, who):
    count = sized(64, 4)
    race_cartpoles(race, CARTPOLES, who, VECTOR_ENVS[who]([cartpole] * count), count, 20)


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
            return action, 0.0, False, False, {}

    return Costly


@pytest.mark.parametrize(
    ("figure", "counts"), [(SECOND_WORKER, (1, 2)), (CROWDED, (2, 8))], ids=["two", "many"]
)
def test_worker_scaling(record, sized, figure, counts):
    def seconds(envs):
        start = time.perf_counter()
        for _ in range(sized(20, 1, compared=5)):
            obs = envs.step(np.ones(envs.num_envs, int))[0]
        elapsed = time.perf_counter() - start
        assert obs.all()
        return elapsed

    with ExitStack() as stack:
        factories = [costly_factory()] * sized(16, 2)
        fewer, more = (stack.enter_context(WorkerVectorEnv(factories, workers=count)) for count in counts)
        fewer.reset()
        more.reset()
        record(figure, lambda: statistics.median(seconds(fewer) / seconds(more) for _ in range(5)))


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
