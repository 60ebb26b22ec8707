"""The pytest plugin under every benchmark: the fixtures `race`, `record` and `sized`."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
import pytest
from threadpoolctl import threadpool_limits

from fastrl._bench.rows import HELD_TO_AVX2, Figure, Race, contestant
from fastrl._bench.turns import Turn, best_clock, count_turns, median_and_noise
from fastrl._config import config as fastrl_config
from fastrl._core import cpu

CASES = Path(__file__).with_name("cases")
PACKAGES = [
    "numpy", "torch", "numba", "gymnasium", "cpprb", "stable-baselines3", "tianshou", "scipy", "simsimd",
    "dtaidistance", "tslearn", "envpool", "open-spiel", "mujoco", "torchrl",
]  # fmt: skip
CPU_TIMES_AT_START = psutil.cpu_times()
SLOW_TO_LOAD = {"tslearn", "Tianshou", "EnvPool", "Numba loop", "TorchRL"}  # together, half a minute
# fastrl's turn in the row that is being timed, by the row's work.
OUR_TURN = pytest.StashKey[dict[str, Turn]]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "hot_path: the rows that `fastrl bench` times by default")


def pytest_make_parametrize_id(val: object) -> str | None:
    return val.id if isinstance(val, Race) else None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """The untimed pass leaves out the peers that are slow to load. A timed run checks their results."""
    if config.getoption("benchmark_disable") and not config.getoption("benchmark_enable"):
        items[:] = [item for item in items if contestant(item) not in SLOW_TO_LOAD]
    for item in items:
        if contestant(item) and takes_turns(item):
            item.add_marker(pytest.mark.benchmark(timer=best_clock()))


def takes_turns(item: pytest.Item) -> bool:
    return item.path.parent.samefile(CASES)


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_machine_info(machine_info: dict[str, Any]) -> None:
    installed = {
        re.sub("[_.]", "-", str(dist.name).lower()): dist.version for dist in metadata.distributions()
    }
    machine_info["packages"] = {name: installed[name] for name in PACKAGES if name in installed}
    machine_info["fastrl"] = fastrl_config() | {"cores": os.cpu_count()}


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_json(output_json: dict[str, Any]) -> None:
    """Notes how much of the time that this machine wanted its cores a hypervisor gave them to others."""
    now, then = psutil.cpu_times(), CPU_TIMES_AT_START
    stolen = getattr(now, "steal", 0) - getattr(then, "steal", 0)
    busy = now.user + now.system - then.user - then.system
    output_json["stolen"] = stolen and stolen / (stolen + busy)


@pytest.fixture
def lockstep(request: pytest.FixtureRequest) -> Any:
    """The `Lockstep` that takes the measurements under `make bench-compare`, and otherwise None."""
    return request.config.pluginmanager.get_plugin("lockstep")


@pytest.fixture
def sized(benchmark: Any, lockstep: Any) -> Callable[..., Any]:
    """`sized(full, small)` gives `full` in a timed run, and `small` in the untimed pass of `make check`.

    `make bench-compare` gets `compared` in place of a `full` that would take too long.
    """

    def choose(full: Any, small: Any, *, compared: Any = None) -> Any:
        if lockstep:
            return full if compared is None else compared
        return small if benchmark.disabled else full

    return choose


@contextmanager
def simd_level(level: str) -> Iterator[None]:
    """The public `FASTRL_SIMD` is read only at import."""
    before = cpu.level()
    cpu.set_level(level)
    try:
        yield
    finally:
        cpu.set_level(before)


def time_in_turns(benchmark: Any, turn: Turn, ours: Turn | None, our_level: str) -> Any:
    """Time `turn`. With `ours`, the two alternate, and the ratio of their times is noted."""
    our_seconds = []

    def take_our_turn() -> None:
        if ours:
            with simd_level(our_level):
                our_seconds.append(ours.time_beside(turn))

    result = benchmark.pedantic(turn, setup=take_our_turn, rounds=count_turns(turn, ours or turn))
    benchmark.extra_info["items"] = turn.items
    if ours:
        pairs = zip(benchmark.stats.stats.data, our_seconds, strict=True)
        ratio, noise = median_and_noise([theirs / turn.items / our for theirs, our in pairs])
        benchmark.extra_info.update(ratio=ratio, noise=noise)
    return result


@pytest.fixture
def race(request: pytest.FixtureRequest, benchmark: Any, lockstep: Any, sized: Any) -> Callable[..., Any]:
    """`race(row, who, function)` times `function()` as contestant `who`, with BLAS and OpenMP on one thread.

    `items` is how many items of the row's work one call does: loop inside `function` over calls that take
    under a microsecond. `rounds` marks a slow call, which gets no warm-up, and fixes the number of calls.
    In the wheel's cases, the clock decides that number, and fastrl's `function` is kept to take turns with
    the contestants that follow it. Returns the function's result, for the benchmark to check.
    """

    def run(
        row: Race, who: str, function: Callable[[], Any], *, items: int = 1, rounds: int | None = None
    ) -> Any:
        benchmark.group = row.work
        benchmark.extra_info.update(race=asdict(row), who=who, items=items)
        our_level = cpu.level()
        with (
            simd_level("avx2" if who == HELD_TO_AVX2 else our_level),
            sized(threadpool_limits, nullcontext)(1),  # finding the libraries takes 30 ms
        ):
            if rounds is None:
                function()  # compiles, and warms the caches
            if lockstep:
                name = row.work if who == "fastrl" else f"{row.work} [{who}]"
                return lockstep.time(name, function, items=items, parallel=row.parallel)
            if benchmark.disabled or not takes_turns(request.node):
                return benchmark(function) if rounds is None else benchmark.pedantic(function, rounds=rounds)
            turn, stash = Turn.of(function, items), request.config.stash
            ours = stash.get(OUR_TURN, {}).get(row.work)
            if who == "fastrl":
                stash[OUR_TURN], ours = {row.work: turn}, None
            return time_in_turns(benchmark, turn, ours, our_level)

    return run


@pytest.fixture
def record(benchmark: Any, lockstep: Any) -> Callable[..., float]:
    """`record(figure, function)` stores the number that `function()` returns, and returns it."""

    def run(figure: Figure, function: Callable[[], float]) -> float:
        if lockstep:
            return lockstep.read(figure, function)
        value = benchmark.pedantic(function, rounds=1)
        benchmark.group = figure.work
        benchmark.extra_info.update(figure=asdict(figure), value=float(value))
        return value

    return run
