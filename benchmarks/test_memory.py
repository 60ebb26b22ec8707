"""Memory and start-up, each in a process of its own. Memory is the resident set that Linux reports."""

import statistics
import subprocess
import sys

import pytest

from benchmarks.rows import Figure

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
SECTION = "Memory and start-up"

PRELUDE = """
import sys, time
from pathlib import Path
import numpy as np
from fastrl import CFRBuffer, ReplayBuffer

def status(name):
    return 1024 * int(Path("/proc/self/status").read_text().split(name + ":")[1].split()[0])

def filled(rows):
    buffer = CFRBuffer(rows)
    for _ in range(rows // len(block[0])):
        buffer.extend(*block)
    return buffer

block = [np.ones((1000, width), np.float32) for width in (55, 5, 5, 5)]
rows, path = int(sys.argv[1]), sys.argv[2]
filled(1000).save(path)
CFRBuffer.load(path)
before = status("VmRSS")
"""


@pytest.fixture
def measure(record, tmp_path):
    def run(figure, rows, code):
        command = [sys.executable, "-c", PRELUDE + code, str(rows), tmp_path / "buffer.npz"]
        record(figure, lambda: float(subprocess.check_output(command)))
        (tmp_path / "buffer.npz").unlink()

    return run


def test_full_buffer(measure, sized):
    code = "buffer = filled(rows); print((status('VmRSS') - before) / 1e9)"
    measure(Figure(SECTION, "10M rows, full", "GB", at_most=2.85), sized(10_000_000, 1000), code)


def test_construction(measure, sized):
    code = "start = time.perf_counter(); CFRBuffer(rows); print(1e3 * (time.perf_counter() - start))"
    measure(
        Figure(SECTION, "Constructing a buffer of 10M rows", "ms", at_most=10), sized(10_000_000, 1000), code
    )


def test_atari_transition(measure, sized):
    code = """
buffer = ReplayBuffer(rows, ((84, 84), "uint8"), ((), "int64"), frame_stack=4)
frames = np.random.default_rng(0).integers(256, size=(201, 84, 84), dtype=np.uint8)
for t in range(2 * rows):
    buffer.add(frames[t % 200], 0, 0, frames[t % 200 + 1], t % 200 == 199, False)
print((status("VmRSS") - before) / rows / 1e3)
"""
    figure = Figure(SECTION, "An Atari transition, stacks of 4, episodes of 200 steps", "kB", at_most=7.3)
    measure(figure, sized(100_000, 100), code)


def test_save_and_load(measure, sized):
    code = """
buffer = filled(rows)
buffer.save(path)
del buffer
buffer = CFRBuffer.load(path)
print(100 * ((status("VmHWM") - before) / (280 * rows) - 1))
"""
    figure = Figure(SECTION, "Peak extra memory while saving and loading 280 MB", "%", at_most=10)
    measure(figure, sized(1_000_000, 1000), code)


@pytest.mark.parametrize("statement", ["import fastrl", "from fastrl import ReplayBuffer, gae, q_targets"])
def test_import(record, sized, statement):
    def seconds(statement):
        code = f"import time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    figure = Figure(
        SECTION, f"`{statement}`", "× `import numpy`", 1.5 if statement == "import fastrl" else None
    )
    record(
        figure,
        lambda: statistics.median(seconds(statement) / seconds("import numpy") for _ in range(sized(9, 1))),
    )
