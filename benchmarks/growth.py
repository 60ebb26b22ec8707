"""The main calls at any multiple of their usual size.

Each case takes the multiple, and returns the call and a function that says whether its result is right.
"""

import statistics
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import fastrl
from benchmarks.process import with_peak_rise
from fastrl._bench.cases import plain
from fastrl._bench.rows import Growth

CASES = {}
FIELDS = {"state": (55, "float32"), "regrets": (15, "float32")}
OBS, ACTION = ((4,), "float32"), ((), "int64")
RNG = np.random.default_rng(0)
close = partial(np.allclose, rtol=1e-4, atol=1e-5)


def case(work, **options):
    return lambda make: CASES.setdefault(Growth(work, **options), make)


def measure(make, scale, seconds):
    """The median time of the call over `seconds`, if any, and the extra bytes of its first run."""
    make(0.01)[0]()  # imports and compiles
    call, is_right = make(scale)
    result, extra = with_peak_rise(call)
    assert is_right(result)
    del result
    times = []
    while seconds and (len(times) < 3 or sum(times) < seconds):
        times.append(timeit.timeit(call, "gc.enable()", number=1))
    return statistics.median(times or [0]), extra


def floats(*shape):
    return RNG.random(tuple(map(int, shape)), np.float32)


def full_ring(rows):
    """The buffer, and the 1,000 states that it is filled with."""
    buffer, block = fastrl.RingBuffer(int(rows), FIELDS), (floats(1000, 55), floats(1000, 15))
    for _ in range(int(rows) // 1000):
        buffer.extend(*block)
    return buffer, block[0]


@case("`gae`, 1,024 steps × 64")
def gae(scale):
    rewards, values = floats(2, 1024 * scale, 64)
    args = rewards, values, rewards < 0.01, values[0]
    return partial(fastrl.gae, *args), lambda result: close(result[1], plain.vtrace(*args))


@case("`vtrace`, 1,024 steps × 64")
def vtrace(scale):
    rewards, values, log_ratios = floats(3, 1024 * scale, 64)
    args, log_ratios = (rewards, values, rewards < 0.01, values[0]), log_ratios - 0.5
    rhos = np.minimum(1, np.exp(log_ratios))
    return partial(fastrl.vtrace, *args, log_ratios), lambda result: close(
        result[1], plain.vtrace(*args, rhos)
    )


@case("`q_targets`, batch size 4,096, 18 actions")
def q_targets(scale):
    (target, online), rewards = floats(2, 4096 * scale, 18), floats(4096 * scale)
    args = rewards, rewards < 0.01, target
    call = partial(fastrl.q_targets, *args, next_q_online=online)
    return call, lambda result: close(result, plain.double_q_targets(*args, online))


@case("`regret_matching`, batch size 4,096, 5 actions")
def regret_matching(scale):
    regrets = floats(4096 * scale, 5) - 0.5

    def is_right(strategy):
        shares = np.where(regrets.max(1, keepdims=True) > 0, regrets.clip(0), 1)
        return close(strategy, shares / shares.sum(1, keepdims=True))

    return partial(fastrl.regret_matching, regrets, np.ones(regrets.shape, bool)), is_right


@case("`extend`, 4,096 rows")
def extend(scale):
    buffer, _ = full_ring(min(scale, 1) * 500_000)
    states, regrets = floats(4096 * scale, 55), floats(4096 * scale, 15)
    return partial(buffer.extend, states, regrets), lambda _: close(
        buffer.rows().state[-len(states) :], states
    )


@case("`sample`, batch size 4,096")
def sample(scale):
    (buffer, states), size = full_ring(min(scale, 1) * 500_000), int(4096 * scale)
    call = partial(buffer.sample, size, replace=False)
    return call, lambda batch: len(batch.state) == size and plain.are_rows_of(batch.state, states)


@case("Prioritized replay of 500,000 transitions: sample and update 256", needed=1)
def prioritized(scale):
    buffer = fastrl.PrioritizedReplayBuffer(int(500_000 * scale), OBS, ACTION, num_envs=1000)
    obs, zeros, errors = floats(1000, 4), np.zeros(1000, bool), RNG.random(256)
    while len(buffer) < buffer.capacity:
        buffer.add(obs, zeros, zeros, obs, zeros, zeros)
    return lambda: buffer.update_priorities(buffer.sample(256).keys, errors), lambda applied: applied == 256


def checkpoint(scale):
    """Functions that save a buffer and load it, and one that says whether a buffer equals it."""
    (buffer, _), folder = full_ring(100_000 * scale), tempfile.TemporaryDirectory()
    return (
        lambda: buffer.save(Path(folder.name, "buffer.npz")),
        lambda: fastrl.RingBuffer.load(Path(folder.name, "buffer.npz")),
        lambda loaded: np.array_equal(loaded.rows().state, buffer.rows().state),
    )


@case("`save`, 100,000 rows")
def save(scale):
    write, read, is_same = checkpoint(scale)
    return write, lambda _: is_same(read())


@case("`load`, 100,000 rows")
def load(scale):
    write, read, is_same = checkpoint(scale)
    write()
    return read, is_same


@case("A rollout added, finished and batched, 128 steps × 64")
def rollout(scale):
    steps = int(128 * scale)
    buffer = fastrl.VectorRolloutBuffer(steps, 64, OBS, ACTION)
    obs, actions, numbers, flags = floats(64, 4), np.zeros(64, int), floats(64), np.zeros(64, bool)

    def run():
        buffer.clear()
        for _ in range(steps):
            buffer.add(obs, actions, numbers, flags, flags, numbers, numbers)
        buffer.finish(numbers)
        return list(buffer.batches(256))

    def is_right(batches):
        tiled = np.tile(numbers, (steps, 1))
        returns = plain.vtrace(tiled, tiled, np.zeros(tiled.shape, bool), numbers)
        return close(np.sort(np.concatenate([batch.returns for batch in batches])), np.sort(returns, None))

    return run, is_right


def warping(scale, window):
    a, b = RNG.random((2, int(1000 * scale), 2))
    call = partial(fastrl.distance.dtw, a, b, window=window)
    return call, lambda distance: close(distance, plain.dtw(a, b, window=window))


@case("`dtw`, 1,000 steps × 2", needed=100)
def dtw(scale):
    return warping(scale, None)


@case("`dtw` with a window of 10, 1,000 steps × 2")
def banded_dtw(scale):
    return warping(scale, 10)


@case("Hamming `pdist`, 500 levels", needed=100)
def pdist(scale):
    xs = RNG.integers(0, 21, (int(500 * scale), 16 * 416), np.uint8)
    call = partial(fastrl.distance.pdist, xs, "hamming", threads=1)
    return call, lambda found: np.array_equal(found[: len(xs) - 1], plain.hamming_to_each(xs[0], xs[1:]))


@case("Hamming `nearest`, 1,000 segments among 1,000", needed=100)
def nearest(scale):
    xs, refs = RNG.integers(0, 21, (2, int(1000 * scale), 256), np.uint8)
    call = partial(fastrl.distance.nearest, xs, refs, "hamming", threads=1)
    return call, lambda found: found[0][-1] == plain.hamming_to_each(xs[-1], refs).min()


@case("`WorkerPool.map`, 1,000 empty tasks", parallel=True)
def pool_map(scale):
    pool, tasks = fastrl.parallel.WorkerPool(lambda: abs, 2), range(int(1000 * scale))  # closes when dropped
    pool.map(range(10))
    return lambda: pool.map(tasks), lambda results: results == list(tasks)


@case("A step of 256 native CartPoles")
def cartpoles(scale):
    envs = fastrl.make_vec("CartPole-v1", int(256 * scale))
    envs.reset(seed=0)

    def is_right(step):
        actions = RNG.integers(2, size=envs.num_envs)
        return plain.follows_cartpole(step[0], actions, envs.step(actions)[0])

    return lambda: envs.step(RNG.integers(2, size=envs.num_envs)), is_right


@case("A step of 256 RWA environments")
def rwa_games(scale):
    envs = fastrl.optical.OpticalVectorEnv("nsfnet", int(256 * scale), wavelengths=16, load=100)
    envs.reset(seed=0)
    for _ in range(300 if scale >= 1 else 0):  # a release that starts empty has then filled its network too
        envs.step(envs.heuristic_actions("ksp_ff"))
    # First fit serves nine requests in ten at this load, and each pays 1. After a reset, one step pays 0.
    return lambda: envs.step(envs.heuristic_actions("ksp_ff")), lambda step: step[1].mean() >= 0


@case("`blocking`, 200,000 requests")
def blocking(scale):
    options = {"wavelengths": 16, "load": 100, "requests": int(200_000 * scale), "seed": 0}
    call = partial(fastrl.optical.blocking, "nsfnet", **options)
    return call, lambda result: result.requests == options["requests"] and 0 < result.mean < 0.2


@case("`train`, DQN on CartPole, 10,000 steps")
def train(scale):
    settings = fastrl.agents.DQNSettings(steps=int(10_000 * scale), evaluations=0)
    call = partial(fastrl.agents.train, "CartPole-v1", settings)
    return call, lambda result: result.steps == settings.steps and result.eval_return >= 8
