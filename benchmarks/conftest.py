import os
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import psutil
import pytest
from threadpoolctl import threadpool_limits

from benchmarks.process import in_new_process
from benchmarks.rows import HELD_TO_AVX2, contestant, fastrl_config

PACKAGES = [
    "numpy", "torch", "numba", "gymnasium", "cpprb", "stable-baselines3", "tianshou", "scipy", "simsimd",
    "dtaidistance", "tslearn", "envpool", "open-spiel", "mujoco",
]  # fmt: skip
CPU_TIMES_AT_START = psutil.cpu_times()
SLOW_TO_LOAD = {"tslearn", "Tianshou", "EnvPool", "Numba loop"}  # together, half a minute


def pytest_collection_modifyitems(config, items):
    """The untimed pass leaves out the peers that are slow to load. A timed run checks their results."""
    if config.getoption("benchmark_disable") and not config.getoption("benchmark_enable"):
        items[:] = [item for item in items if contestant(item) not in SLOW_TO_LOAD]


def pytest_benchmark_update_machine_info(machine_info):
    installed = {dist.name.lower().replace("_", "-"): dist.version for dist in metadata.distributions()}
    machine_info["packages"] = {name: installed[name] for name in PACKAGES if name in installed}
    machine_info["fastrl"] = fastrl_config() | {"cores": os.cpu_count()}


def pytest_benchmark_update_json(output_json):
    """Notes how much of the time that this machine wanted its cores a hypervisor gave them to others."""
    now, then = psutil.cpu_times(), CPU_TIMES_AT_START
    stolen = getattr(now, "steal", 0) - getattr(then, "steal", 0)
    busy = now.user + now.system - then.user - then.system
    output_json["stolen"] = stolen / (stolen + busy)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of third-party levels and topologies."""
    return Path(os.environ.get("FASTRL_REFERENCE_DATA") or pytest.skip("FASTRL_REFERENCE_DATA is not set"))


@pytest.fixture
def lockstep(request):
    """The `Lockstep` that takes the measurements under `make bench-compare`, and otherwise None."""
    return request.config.pluginmanager.get_plugin("lockstep")


@pytest.fixture
def sized(benchmark, lockstep):
    """`sized(full, small)` gives `full` in a timed run, and `small` in the untimed pass of `make check`.

    `make bench-compare` gets `compared` in place of a `full` that would take too long.
    """

    def choose(full, small, *, compared=None):
        if lockstep:
            return full if compared is None else compared
        return small if benchmark.disabled else full

    return choose


@pytest.fixture
def isolated(sized):
    """`isolated(function, *args)` calls it in a new process. The untimed pass saves itself that start-up."""
    return sized(in_new_process, lambda function, *args: function(*args))


@pytest.fixture
def one_torch_thread():
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@contextmanager
def held_to_avx2():
    """The one private name in the benchmarks: the public `FASTRL_SIMD` is read only at import."""
    from fastrl._core import cpu

    level = cpu.level()
    cpu.set_level("avx2")
    try:
        yield
    finally:
        cpu.set_level(level)


@pytest.fixture
def race(benchmark, lockstep, sized):
    """`race(row, who, function)` times `function()` as contestant `who`, with BLAS and OpenMP on one thread.

    `items` is how many items of the row's work one call does: loop inside `function` over calls that take
    under a microsecond. `rounds` fixes the number of calls, for slow ones, which get no warm-up call.
    Returns the function's result, for the benchmark to check.
    """

    def run(row, who, function, *, items=1, rounds=None):
        benchmark.group = row.work
        benchmark.extra_info.update(race=asdict(row), who=who, items=items)
        with (
            held_to_avx2() if who == HELD_TO_AVX2 else nullcontext(),
            sized(threadpool_limits, nullcontext)(1),  # finding the libraries takes 30 ms
        ):
            if rounds is None:
                function()  # compiles, and warms the caches
            if lockstep:
                name = row.work if who == "fastrl" else f"{row.work} [{who}]"
                return lockstep.time(name, function, items=items, parallel=row.parallel)
            return benchmark(function) if rounds is None else benchmark.pedantic(function, rounds=rounds)

    return run


@pytest.fixture
def record(benchmark, lockstep):
    """`record(figure, function)` stores the number that `function()` returns, and returns it."""

    def run(figure, function):
        if lockstep:
            return lockstep.read(figure, function)
        value = benchmark.pedantic(function, rounds=1)
        benchmark.group = figure.work
        benchmark.extra_info.update(figure=asdict(figure), value=float(value))
        return value

    return run
