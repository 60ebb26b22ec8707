import os
from dataclasses import asdict
from importlib import metadata

import psutil
import pytest
from threadpoolctl import threadpool_limits

from fastrl._core import cpu
from tests.conftest import reference_data  # noqa: F401

PACKAGES = [
    "numpy", "torch", "numba", "gymnasium", "cpprb", "stable-baselines3", "tianshou", "scipy", "simsimd",
    "dtaidistance", "tslearn", "envpool", "open-spiel", "mujoco",
]  # fmt: skip
CPU_TIMES_AT_START = psutil.cpu_times()


def pytest_benchmark_update_machine_info(machine_info):
    installed = {dist.name.lower().replace("_", "-"): dist.version for dist in metadata.distributions()}
    machine_info["packages"] = {name: installed[name] for name in PACKAGES if name in installed}
    machine_info["fastrl"] = {"simd": cpu.level(), "compiler": cpu.compiler(), "cores": os.cpu_count()}


def pytest_benchmark_update_json(output_json):
    """Notes how much of the time that this machine wanted its cores a hypervisor gave them to others."""
    now, then = psutil.cpu_times(), CPU_TIMES_AT_START
    stolen = getattr(now, "steal", 0) - getattr(then, "steal", 0)
    busy = now.user + now.system - then.user - then.system
    output_json["stolen"] = stolen / (stolen + busy)


@pytest.fixture
def sized(benchmark):
    """`sized(full, small)` gives `full` in a timed run, and `small` in the untimed pass of `make check`."""
    return lambda full, small: small if benchmark.disabled else full


@pytest.fixture
def race(benchmark):
    """`race(row, who, function)` times `function()` as contestant `who`, with BLAS and OpenMP on one thread.

    `items` is how many items of the row's work one call does: loop inside `function` over calls that take
    under a microsecond. `rounds` fixes the number of calls, for slow ones. Returns the function's result.
    """

    def run(row, who, function, *, items=1, rounds=None):
        benchmark.group = row.work
        benchmark.extra_info.update(race=asdict(row), who=who, items=items)
        level = cpu.level()
        cpu.set_level("avx2" if who == "fastrl-avx2" else level)
        try:
            with threadpool_limits(1):
                if rounds is not None:
                    return benchmark.pedantic(function, rounds=rounds)
                function()  # compiles, and warms the caches
                return benchmark(function)
        finally:
            cpu.set_level(level)

    return run


@pytest.fixture
def record(benchmark):
    """`record(figure, function)` stores the number that `function()` returns, and returns it."""

    def run(figure, function):
        value = benchmark.pedantic(function, rounds=1)
        benchmark.group = figure.work
        benchmark.extra_info.update(figure=asdict(figure), value=float(value))
        return value

    return run
