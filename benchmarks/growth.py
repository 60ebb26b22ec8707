"""The main calls at any multiple of their usual size. Each case takes the multiple and returns the call."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import fastrl
from benchmarks.rows import Growth

CASES = {}
FIELDS = {"state": (55, "float32"), "regrets": (15, "float32")}
OBS, ACTION = ((4,), "float32"), ((), "int64")
RNG = np.random.default_rng(0)


def case(work, needed=10):
    return lambda make: CASES.setdefault(Growth("Ten times the size", work, needed), make)


def measure(make, scale, seconds):
    """The median time of the call, and how far its first run raised the resident set."""
    make(0.01)()  # imports and compiles
    call = make(scale)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = peak()
    call()
    extra, times = peak() - before, []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), extra


def peak():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def floats(*shape):
    return RNG.random(tuple(map(int, shape)), np.float32)


def full_ring(rows):
    buffer = fastrl.RingBuffer(int(rows), FIELDS)
    for _ in range(int(rows) // 1000):
        buffer.extend(floats(1000, 55), floats(1000, 15))
    return buffer


@case("`gae`, 1,024 steps × 64")
def gae(scale):
    rewards, values = floats(2, 1024 * scale, 64)
    terminated = rewards < 0.01
    return lambda: fastrl.gae(rewards, values, terminated, values[0])


@case("`vtrace`, 1,024 steps × 64")
def vtrace(scale):
    rewards, values, log_ratios = floats(3, 1024 * scale, 64)
    terminated = rewards < 0.01
    return lambda: fastrl.vtrace(rewards, values, terminated, values[0], log_ratios)


@case("`q_targets`, 4,096 rows × 18")
def q_targets(scale):
    (target, online), rewards = floats(2, 4096 * scale, 18), floats(4096 * scale)
    terminated = rewards < 0.01
    return lambda: fastrl.q_targets(rewards, terminated, target, next_q_online=online)


@case("`regret_matching`, 4,096 rows × 5")
def regret_matching(scale):
    regrets = floats(4096 * scale, 5) - 0.5
    legal = np.ones(regrets.shape, bool)
    return lambda: fastrl.regret_matching(regrets, legal)


@case("`extend`, 4,096 rows")
def extend(scale):
    buffer, rows = full_ring(min(scale, 1) * 500_000), (floats(4096 * scale, 55), floats(4096 * scale, 15))
    return lambda: buffer.extend(*rows)


@case("`sample`, 4,096 rows")
def sample(scale):
    buffer = full_ring(min(scale, 1) * 500_000)
    return lambda: buffer.sample(int(4096 * scale), replace=False)


@case("Prioritized sample and update of 256, from 500,000 transitions", needed=1)
def prioritized(scale):
    buffer = fastrl.PrioritizedReplayBuffer(int(500_000 * scale), OBS, ACTION, num_envs=1000)
    obs, zeros, errors = floats(1000, 4), np.zeros(1000, bool), RNG.random(256)
    while len(buffer) < buffer.capacity:
        buffer.add(obs, zeros, zeros, obs, zeros, zeros)
    return lambda: buffer.update_priorities(buffer.sample(256).keys, errors)


@case("`save`, 100,000 rows")
def save(scale):
    buffer, folder = full_ring(100_000 * scale), tempfile.TemporaryDirectory()
    return lambda: buffer.save(Path(folder.name, "buffer.npz"))


@case("`load`, 100,000 rows of 280 bytes")
def load(scale):
    folder = tempfile.TemporaryDirectory()
    full_ring(100_000 * scale).save(Path(folder.name, "buffer.npz"))
    return lambda: fastrl.RingBuffer.load(Path(folder.name, "buffer.npz"))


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

    return run


@case("`dtw`, 1,000 steps × 2", needed=100)
def dtw(scale):
    a, b = RNG.random((2, int(1000 * scale), 2))
    return lambda: fastrl.distance.dtw(a, b)


@case("`dtw` with a window of 10, 1,000 steps × 2")
def banded_dtw(scale):
    a, b = RNG.random((2, int(1000 * scale), 2))
    return lambda: fastrl.distance.dtw(a, b, window=10)


@case("`pdist` by Hamming, 500 levels", needed=100)
def pdist(scale):
    xs = RNG.integers(0, 21, (int(500 * scale), 16 * 416), np.uint8)
    return lambda: fastrl.distance.pdist(xs, "hamming", threads=1)


@case("`nearest` by Hamming, 1,000 segments among 1,000", needed=100)
def nearest(scale):
    xs, refs = RNG.integers(0, 21, (2, int(1000 * scale), 256), np.uint8)
    return lambda: fastrl.distance.nearest(xs, refs, "hamming", threads=1)


@case("`WorkerPool.map`, 1,000 empty tasks")
def pool_map(scale):
    pool = fastrl.parallel.WorkerPool(lambda: abs, 2)  # closes when it is dropped
    pool.map(range(10))
    return lambda: pool.map(range(int(1000 * scale)))


@case("A step of 256 native CartPoles")
def cartpoles(scale):
    envs = fastrl.make_vec("CartPole-v1", int(256 * scale))
    envs.reset(seed=0)
    return lambda: envs.step(RNG.integers(2, size=envs.num_envs))


@case("A step of 256 RWA games")
def rwa_games(scale):
    envs = fastrl.optical.OpticalVectorEnv("nsfnet", int(256 * scale), wavelengths=16, load=100)
    envs.reset(seed=0)
    return lambda: envs.step(envs.heuristic_actions("ksp_ff"))


@case("`blocking`, 200,000 requests")
def blocking(scale):
    options = {"wavelengths": 16, "load": 100, "requests": int(200_000 * scale), "seed": 0}
    return lambda: fastrl.optical.blocking("nsfnet", **options)


@case("`train`, DQN on CartPole, 10,000 steps")
def train(scale):
    settings = fastrl.agents.DQNSettings(steps=int(10_000 * scale), evaluations=0)
    return lambda: fastrl.agents.train("CartPole-v1", settings)
