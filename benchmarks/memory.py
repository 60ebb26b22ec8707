"""The measures of `test_memory.py`. They run in a new process, which imports no more than it needs."""

import time

import numpy as np
import psutil

import fastrl
from benchmarks.process import peak_bytes, resident_bytes, with_peak_rise

BLOCK = [np.ones((1000, width), np.float32) for width in (55, 5, 5, 5)]
ROW_BYTES = 280


def filled(rows):
    buffer = fastrl.CFRBuffer(rows)
    for _ in range(rows // 1000):
        buffer.extend(*BLOCK)
    return buffer


def full_buffer_gb(rows):
    filled(1000)  # imports
    before = resident_bytes()
    buffer = filled(rows)
    assert len(buffer) == rows
    return (resident_bytes() - before) / 1e9


def construction_ms(rows):
    filled(1000)
    start = time.perf_counter()
    buffer = fastrl.CFRBuffer(rows)
    seconds = time.perf_counter() - start
    assert buffer.max_size == rows
    return 1e3 * seconds


def atari_transition_kb(rows):
    kind = fastrl.ReplayBuffer  # imports
    before = resident_bytes()
    buffer = kind(rows, ((84, 84), "uint8"), ((), "int64"), frame_stack=4)
    frames = np.random.default_rng(0).integers(256, size=(201, 84, 84), dtype=np.uint8)
    for t in range(2 * rows):
        buffer.add(frames[t % 200], 0, 0, frames[t % 200 + 1], t % 200 == 199, False)
    assert len(buffer) == rows
    return (resident_bytes() - before) / rows / 1e3


def save_and_load_percent(rows, path):
    def round_trip(rows):
        filled(rows).save(path)
        return fastrl.CFRBuffer.load(path)

    round_trip(1000)
    buffer, rise = with_peak_rise(lambda: round_trip(rows))
    path.unlink()
    assert len(buffer) == rows
    return 100 * (rise / (ROW_BYTES * rows) - 1)


def nearest_over_input(size):
    nearest = fastrl.distance.nearest
    xs, ys = both = np.random.default_rng(0).integers(0, 21, (2, size, 256), np.uint8)
    ys[-1] = xs[0]
    found, rise = with_peak_rise(lambda: nearest(xs, ys, "hamming", threads=1))
    assert sorted(each[0] for each in found) == [0, size - 1]
    return rise / both.nbytes


def banded_dtw_over_input(size):
    dtw = fastrl.distance.dtw
    xs, ys = both = np.random.default_rng(0).random((2, size, 2))
    distance, rise = with_peak_rise(lambda: dtw(xs, ys, window=10))
    assert 0 < distance <= np.linalg.norm(xs - ys, axis=1).sum()  # the diagonal is one of the paths
    return rise / both.nbytes


def level_worker_mb(file, count):
    texts, done = list(map(str, fastrl.levels.read_levels(file))), 0
    others = psutil.Process().children()
    with fastrl.levels.SimulationPool(1, verbose=False) as pool:
        for task in range(count):
            pool.put("evaluate", (task, texts[task % len(texts)]))
            done += len(pool.get(wait=task == count - 1))
        assert done == count
        return (
            max(peak_bytes(child.pid) for child in psutil.Process().children() if child not in others) / 1e6
        )


def cfr_growth_mb(game, traversals, memory_mb):
    from fastrl.agents.cfr import CFRSettings, solve

    peaks = []
    settings = CFRSettings(iterations=12, traversals=traversals, memory_mb=memory_mb, evaluations=0)
    metrics = solve(game, settings, on_progress=lambda row: peaks.append(peak_bytes())).metrics
    assert metrics[5]["rows"] == metrics[-1]["rows"]  # the reservoirs are full
    return (peaks[-1] - peaks[5]) / 1e6
