"""A buffer in files that two writers and a reader share, and the private memory of a large one.

One of the three is timed. The other two run in processes of their own, as fast as they can.
"""

import multiprocessing
import shutil
import sys
from contextlib import contextmanager
from itertools import repeat

import numpy as np
import pytest

import fastrl
from benchmarks.process import private_bytes
from fastrl._bench.cases import plain
from fastrl._bench.cases.test_ring import WIDTHS, block, field
from fastrl._bench.rows import BUFFERS, MEMORY, Figure, Race

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")

FORK = multiprocessing.get_context("fork")
FIELDS = {name: (width, "float32") for name, width in WIDTHS.items()}
ROW = {name: column[0] for name, column in block(1).items()}
SHARED = "in files that two writers and a reader share"
ADD = Race(BUFFERS, f"Add a row, {SHARED}", 30, parallel=True)
SAMPLE = Race(BUFFERS, f"Sample 256 rows of 1M, {SHARED}", 10, parallel=True)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def full_buffer(who, capacity, folder):
    if who == "fastrl":
        buffer = fastrl.RingBuffer(capacity, FIELDS, path=folder)
    else:
        fields = {name: {"shape": width, "dtype": np.float32} for name, width in WIDTHS.items()}
        buffer = pytest.importorskip("cpprb").MPReplayBuffer(capacity, fields, ctx=FORK)
    rows = block(10_000)
    for _ in range(capacity // 10_000):
        (buffer.extend if who == "fastrl" else buffer.add)(**rows)
    return buffer


def add(buffer, count=2000):
    for _ in repeat(None, count):
        buffer.add(**ROW)


def sample(buffer, count=200):
    for _ in repeat(None, count):
        batch = buffer.sample(256)
    return batch


@contextmanager
def meanwhile(buffer, *jobs):
    """The children end between two calls, since cpprb's locks would outlive a kill."""

    def work(job):
        job(buffer, 1)
        begun.wait()
        while not done.value:
            job(buffer, 20)

    begun, done = FORK.Barrier(len(jobs) + 1), FORK.RawValue("b")
    children = [FORK.Process(target=work, args=(job,), daemon=True) for job in jobs]
    for child in children:
        child.start()
    try:
        begun.wait(60)
        yield
    finally:
        done.value = 1
        for child in children:
            child.join()
    assert [child.exitcode for child in children] == [0] * len(jobs)


@pytest.mark.parametrize("who", ["fastrl", "cpprb"])
@pytest.mark.parametrize("row", [ADD, SAMPLE])
def test_shared(race, sized, folder, row, who):
    buffer = full_buffer(who, sized(1_000_000, 10_000), folder)
    # Each timed call outlasts the scheduler's slices, so that both sides pay for sharing the cores.
    timed, other = (add, sample) if row is ADD else (sample, add)
    count = sized((50_000 if row is ADD else 2000) // (1 if who == "fastrl" else 20), 10)
    with meanwhile(buffer, add, other):
        race(row, who, lambda: timed(buffer, count), items=count, rounds=5)
    batch = buffer.sample(10_000)
    sampled = np.hstack([field(batch, name) for name in WIDTHS])
    known = np.vstack([np.hstack(list(rows.values())) for rows in (block(1), block(10_000))])
    assert plain.are_rows_of(sampled, known)
    assert (sampled == known[0]).all(1).any()


def private_growth_mb(rows, folder):
    """From a small buffer's whole life to a large one's, at the point where it is full and was sampled."""
    observations = np.ones((1001, 250), np.float32) * np.arange(1001, dtype=np.float32)[:, None]
    zeros = np.zeros(1000)

    def use(rows, name):
        spaces = (250, "float32"), ((), "int64")
        buffer = fastrl.PrioritizedReplayBuffer(rows, *spaces, n_step=3, frame_stack=2, path=folder / name)
        for _ in range(rows // 1000):
            buffer.extend(observations, zeros, zeros, None, zeros, zeros)
        for _ in range(100):
            buffer.update_priorities(buffer.sample(256).keys, zeros[:256])
        assert len(buffer) == rows
        return private_bytes()

    before = use(1000, "small")
    return (use(rows, "large") - before) / 1e6


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_private_memory(record, isolated, sized, folder):
    work = "Private memory of a buffer of 1M transitions of 1 kB in files: priorities, 3 steps, 2 frames"
    figure = Figure(MEMORY, work, "MB", at_most=5, floor=2, timed=False)
    record(figure, lambda: isolated(private_growth_mb, sized(1_000_000, 2000), folder))
