"""Level evaluation. The Java reference is no dependency: its CPU times were recorded on a like machine."""

import subprocess
import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.rows import Figure, Race
from fastrl import levels
from tests.levels.cases import expected, reference_level

SECTION = "Levels"
JAVA = "Java reference"


@pytest.fixture(scope="module")
def generated(reference_data):
    """The 15 generated levels of 26 segments, unplayable ones included."""
    every = levels.read_levels(reference_data / "mario" / "levels" / "generated.lvls")
    return [level for level in every if level.width == 416]


def test_replay(race, reference_data):
    episodes = expected(reference_data, "physics.json.gz")["episodes"]
    games = [
        (
            levels.Level(each["text"]) if "text" in each else reference_level(reference_data, each["level"]),
            np.array(each["buttons"], np.uint8),
            {"mode": each["start_mode"], "lives": each["start_lives"], "clock_ms": each["clock_ms"]},
        )
        for each in episodes
    ]

    def replay_all():
        for level, buttons, start in games:
            levels.replay(level, buttons, **start)

    row = Race(SECTION, "A simulator frame, replaying 179 episodes", 60, recorded={JAVA: 1 / 93_000})
    race(row, "fastrl", replay_all, items=sum(len(buttons) for _, buttons, _ in games))


@pytest.mark.parametrize(
    ("function", "target", "java"), [(levels.is_playable, 300, 2.79), (levels.evaluate, 400, 5.9)]
)
def test_level_scores(race, generated, function, target, java):
    row = Race(SECTION, f"`{function.__name__}`, a level of 26 segments", target, recorded={JAVA: java})
    race(row, "fastrl", lambda: list(map(function, generated)), items=len(generated))


@pytest.mark.parametrize("function", [levels.play, levels.evaluate])
def test_level_width(record, sized, generated, function):
    """One level of ten times the width against its ten parts. `play` stops at a failure, so it gets wins."""
    parts = [level for level in generated if function is levels.evaluate or levels.is_playable(level)][:10]
    parts = [part[:-4] + levels.Level("\n".join(["----"] * 14 + ["XXXX"] * 2)) for part in parts]
    whole = levels.Level.join(parts)
    if function is levels.play:
        assert levels.is_playable(whole)

    def seconds(group):
        start = time.process_time()
        list(map(function, group))
        return time.process_time() - start

    figure = Figure(
        SECTION, f"`{function.__name__}` at ten times the width", "× the time a column", at_most=1.5
    )
    record(figure, lambda: np.median([seconds([whole]) / seconds(parts) for _ in range(sized(15, 1))]))


def test_levels_in_two_threads(record, sized, generated):
    def seconds(threads):
        with ThreadPoolExecutor(threads) as pool:
            return timeit.timeit(
                lambda: list(pool.map(levels.is_playable, generated * sized(4, 1))), number=1
            )

    figure = Figure(SECTION, "`is_playable` of 60 levels: two threads against one", "x")
    assert record(figure, lambda: np.median([seconds(1) / seconds(2) for _ in range(sized(5, 1))])) > 0


@pytest.mark.parametrize("who", ["fastrl", "SciPy"])
def test_level_diversity(race, sized, who):
    classes = np.random.default_rng(0).choice(21, (sized(500, 5), 16, 416), p=[0.2, 0.02, 0.6] + [0.01] * 18)
    population = list(map(levels.Level.from_array, classes))
    row = Race(SECTION, "Mean pairwise Hamming, 500 levels of 26 segments")
    if who == "fastrl":
        race(row, who, lambda: levels.mean_pairwise_distance(population))
    else:
        pdist = pytest.importorskip("scipy.spatial.distance").pdist
        cells = np.array([level.tiles.ravel() for level in population], np.float64)
        race(row, who, lambda: pdist(cells, "hamming").mean(), rounds=3)


def test_level_count(record, sized, generated):
    def seconds(count):
        population = [generated[index % len(generated)] for index in range(count)]
        start = time.process_time()
        levels.mean_pairwise_distance(population)
        return (time.process_time() - start) / count

    figure = Figure(SECTION, "Mean pairwise Hamming of 5,000 levels, against 500", "× the time a level", 2)
    record(figure, lambda: np.median([seconds(sized(5000, 50)) / seconds(500) for _ in range(sized(9, 1))]))


WORKER_MEMORY = """
import sys
from pathlib import Path
import psutil
from fastrl.levels import SimulationPool, read_levels

texts, count = list(map(str, read_levels(sys.argv[1]))), int(sys.argv[2])
with SimulationPool(1, verbose=False) as pool:
    for task in range(count):
        pool.put("evaluate", (task, texts[task % len(texts)]))
        pool.get(wait=task == count - 1)
    statuses = [Path(f"/proc/{child.pid}/status").read_text() for child in psutil.Process().children()]
print(max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) * 1024 / 1e6)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_level_worker_memory(record, sized, reference_data):
    file = reference_data / "mario" / "levels" / "generated.lvls"
    command = [sys.executable, "-c", WORKER_MEMORY, file, str(sized(10_000, 3))]
    figure = Figure("Memory and start-up", "A level worker's peak over 10,000 levels", "MB", at_most=150)
    record(figure, lambda: float(subprocess.check_output(command)))
