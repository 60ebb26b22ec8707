"""Memory and start-up, each in a process of its own. Memory is the resident set that Linux reports."""

import statistics
import subprocess
import sys
from functools import partial

import pytest

from benchmarks import memory
from benchmarks.trainers import HOLDEM
from fastrl._bench.rows import MEMORY, Figure

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
Size = partial(Figure, MEMORY, timed=False)


@pytest.fixture
def measure(record, isolated):
    return lambda figure, function, *args: record(figure, lambda: isolated(function, *args))


def test_full_buffer(measure, sized):
    figure = Size("A full buffer of 10M rows of 280 bytes", "GB", at_most=2.85)
    measure(figure, memory.full_buffer_gb, sized(10_000_000, 1000))


def test_atari_transition(measure, sized):
    figure = Size("An Atari transition: frame stack 4, episodes of 200 steps", "kB", at_most=7.3)
    measure(figure, memory.atari_transition_kb, sized(100_000, 100))


def test_save_and_load(measure, sized, tmp_path):
    figure = Size("Peak extra memory while saving and loading 280 MB", "%", at_most=10, floor=2)
    measure(figure, memory.save_and_load_percent, sized(1_000_000, 1000), tmp_path / "buffer.npz")


@pytest.mark.parametrize(
    ("work", "function", "size"),
    [
        ("`nearest`, 2 × 32,000 items of 256 bytes", memory.nearest_over_input, 32_000),
        ("banded DTW, 2M steps × 2 float64", memory.banded_dtw_over_input, 2_000_000),
    ],
    ids=["nearest", "dtw"],
)
def test_distance_memory(measure, sized, work, function, size):
    """A matrix of all pairs, or of all cells, would take 500 times the size of the input, or more."""
    figure = Size(f"Extra memory of {work}", "x the input", at_most=2)
    measure(figure, function, sized(size, 100, compared=size // 2))


def test_level_worker_memory(measure, sized, reference_data):
    figure = Size("A level worker's peak over 10,000 levels", "MB", at_most=150)
    file = reference_data / "mario" / "levels" / "generated.lvls"
    measure(figure, memory.level_worker_mb, file, sized(10_000, 3, compared=600))


def test_cfr_memory(measure, sized):
    """The reservoirs are full after a few iterations, and the rest must add next to nothing."""
    figure = Size(
        "Deep CFR on hold'em: growth of the peak from iteration 6 to 12, reservoirs full", "MB", floor=8
    )
    run = sized((HOLDEM, 100, 16), ("kuhn_poker", 50, 0.002), compared=(HOLDEM, 25, 4))
    measure(figure, memory.cfr_growth_mb, *run)


def test_construction(measure, sized):
    figure = Figure(MEMORY, "Constructing a buffer of 10M rows", "ms", at_most=10, floor=2)
    measure(figure, memory.construction_ms, sized(10_000_000, 1000))


@pytest.mark.parametrize("statement", ["import fastrl", "from fastrl import ReplayBuffer, gae, q_targets"])
def test_import(record, sized, statement):
    def seconds(statement):
        code = f"import time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    figure = Figure(
        MEMORY, f"`{statement}`", "x `import numpy`", 1.5 if statement == "import fastrl" else None
    )
    repeats = range(sized(9, 1, compared=1))
    record(figure, lambda: statistics.median(seconds(statement) / seconds("import numpy") for _ in repeats))
