"""Time and memory at ten times the usual size. Each size gets a new process, which has no memory to spare."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict

import pytest

from benchmarks import growth

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def in_new_process(make, scale):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(growth.measure, make, scale, 0.3).result()


@pytest.mark.parametrize("row", growth.CASES, ids=[make.__name__ for make in growth.CASES.values()])
def test_growth(benchmark, sized, row):
    make = growth.CASES[row]
    sizes = benchmark.pedantic(
        sized(
            lambda: [in_new_process(make, scale) for scale in (1, 10)],
            lambda: [growth.measure(make, 0.01, 0)],
        )
    )
    benchmark.group = row.work
    benchmark.extra_info.update(growth=asdict(row), sizes=sizes)
    assert all(seconds > 0 for seconds, _ in sizes)
