"""Level evaluation. The Java reference is no dependency: its CPU times were recorded on a like machine."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastrl import levels
from fastrl._bench.rows import LEVELS, Figure, Race
from tests.levels.cases import expected, reference_level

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
        return [levels.replay(level, buttons, **start).ticks for level, buttons, start in games]

    row = Race(LEVELS, "A simulator frame, replaying 179 episodes", 60, recorded={JAVA: 1 / 93_000})
    ticks = race(row, "fastrl", replay_all, items=sum(len(buttons) for _, buttons, _ in games))
    assert ticks == [each["ticks"] for each in episodes]


@pytest.mark.parametrize(
    ("function", "target", "java"), [(levels.is_playable, 300, 2.79), (levels.evaluate, 400, 5.9)]
)
def test_level_scores(race, generated, function, target, java):
    row = Race(LEVELS, f"`{function.__name__}`, a level of 26 segments", target, recorded={JAVA: java})
    results = race(row, "fastrl", lambda: list(map(function, generated)), items=len(generated))
    if function is levels.evaluate:
        results = [not any(terms["Playability"]) for terms in results]
    assert results == [levels.survey(level).playable for level in generated]
    assert sum(results) >= 11  # those that the reference's player wins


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
        LEVELS, f"`{function.__name__}` at ten times the width", "x the time per column", at_most=1.5
    )
    record(
        figure,
        lambda: np.median([seconds([whole]) / seconds(parts) for _ in range(sized(15, 1, compared=1))]),
    )


def test_levels_in_two_threads(record, sized, generated):
    verdicts = {}

    def seconds(threads):
        with ThreadPoolExecutor(threads) as pool:
            start = time.perf_counter()
            verdicts[threads] = list(pool.map(levels.is_playable, generated * sized(4, 1)))
            return time.perf_counter() - start

    figure = Figure(
        LEVELS, "`is_playable`, 60 levels: speed-up of 2 threads over 1", "x", higher_is_better=True
    )
    record(figure, lambda: np.median([seconds(1) / seconds(2) for _ in range(sized(5, 1, compared=1))]))
    assert verdicts[1] == verdicts[2]


def random_levels(count):
    envs = levels.GeneratorVectorEnv(None, count)
    envs.reset(seed=0)
    return [*map(envs.step, np.random.default_rng(0).uniform(-1, 1, (25, count, 20)))][-1][4]["level"]


@pytest.mark.parametrize(("kind", "num_envs"), [("random", 8), ("playable", 8), ("playable", 1)])
def test_generator_episode(record, sized, generated, kind, num_envs):
    """The decoder looks up the segments of given levels. Failures take most of the time in random ones."""
    count, segments = sized(num_envs, 1), sized(25, 2)
    given = random_levels(count) if kind == "random" else list(filter(levels.is_playable, generated))[:count]
    classes = np.stack(np.split(np.array([level.to_array() for level in given]), 26, axis=2))
    position, actions = 0, np.zeros((count, 20), np.float32)
    envs = levels.GeneratorVectorEnv(lambda _: classes[position], count, segments=segments, threads=1)

    def episode():
        nonlocal position
        position, paid = 0, 0
        envs.reset(seed=0)
        while (position := position + 1) <= segments:
            _, rewards, _, _, info = envs.step(actions)
            paid += rewards
        return paid, info["level"]

    def ratio():
        start = time.process_time()
        paid, finished = episode()
        middle = time.process_time()
        scores = list(map(levels.evaluate, finished))
        result = (middle - start) / (time.process_time() - middle)
        assert paid == pytest.approx([sum(map(sum, terms.values())) for terms in scores])
        return result

    work = f"A generator's episode without its decoder, {kind} levels, N = {num_envs}"
    figure = Figure(LEVELS, work, "x `evaluate` of the level", at_most=3)
    record(figure, lambda: np.median([ratio() for _ in range(sized(9, 1, compared=1))]))


@pytest.mark.parametrize("who", ["fastrl", "SciPy"])
def test_level_diversity(race, sized, who):
    classes = np.random.default_rng(0).choice(21, (sized(500, 5), 16, 416), p=[0.2, 0.02, 0.6] + [0.01] * 18)
    population = list(map(levels.Level.from_array, classes))
    tiles = np.array([level.tiles.ravel() for level in population])
    row = Race(LEVELS, "Mean pairwise Hamming, 500 levels of 26 segments")
    if who == "fastrl":
        mean = race(row, who, lambda: levels.mean_pairwise_distance(population))
    else:
        pdist = pytest.importorskip("scipy.spatial.distance").pdist
        cells = np.float64(tiles)
        mean = race(row, who, lambda: pdist(cells, "hamming").mean(), rounds=3) * cells.shape[1]
    counts = np.array([(tiles == kind).sum(0) for kind in np.unique(tiles)])
    equal_cells = (counts * (counts - 1)).sum() / (len(tiles) * (len(tiles) - 1))
    assert mean == pytest.approx(tiles.shape[1] - equal_cells)


def test_level_count(record, sized, generated):
    def seconds(count):
        population = [generated[index % len(generated)] for index in range(count)]
        start = time.process_time()
        levels.mean_pairwise_distance(population)
        return (time.process_time() - start) / count

    figure = Figure(LEVELS, "Mean pairwise Hamming of 5,000 levels, against 500", "x the time per level", 2)
    record(
        figure,
        lambda: np.median([seconds(sized(5000, 50)) / seconds(500) for _ in range(sized(9, 1, compared=1))]),
    )
