"""Time and memory at ten times the usual size. Each size gets a new process, which has no memory to spare."""

import sys
from dataclasses import asdict

import pytest

from benchmarks import growth
from fastrl._bench.rows import Figure, Race

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize("row", growth.CASES, ids=[make.__name__ for make in growth.CASES.values()])
def test_growth(benchmark, lockstep, race, record, isolated, sized, row):
    make = growth.CASES[row]
    if lockstep:  # it times calls in this process, and the new one checks the result
        make(0.01)[0]()
        for scale in (1, 10):
            work = Race(row.section, f"{row.work}, at {scale}x", parallel=row.parallel)
            race(work, "fastrl", make(scale)[0], rounds=1)
        memory = Figure(row.section, f"{row.work}, extra memory at 10x", "bytes", timed=False, floor=8e6)
        record(memory, lambda: isolated(growth.measure, make, 10, 0)[1])
    else:
        scales, seconds = sized(((1, 10), 0.3), ((0.02,), 0))
        sizes = benchmark.pedantic(
            lambda: [isolated(growth.measure, make, scale, seconds) for scale in scales]
        )
        benchmark.group = row.work
        benchmark.extra_info.update(growth=asdict(row), sizes=sizes)
