import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings

from fastrl.levels import (
    PRESETS,
    Fun,
    GameplaySACN,
    HistoricalDeviation,
    LevelSACN,
    MeanDivergenceFun,
    Playability,
    Playthrough,
    SimulationPool,
    Term,
    evaluate,
    example_levels,
    replay,
    survey,
)
from tests.levels.cases import expected, flat, gap, noise, reference_level, seeds, wall
from tests.oracles import level_scores as oracle

close = partial(pytest.approx, rel=0, abs=1e-9)


def recorded(attempts):
    """A simulator that replays the reference's attempts in turn."""
    buttons = (attempt["buttons"] for attempt in attempts)
    return lambda level: replay(level, next(buttons))


def walker(level):
    """A simulator that strolls to the exit through everything."""
    x = np.arange(8, 16 * (level.width - 1) + 1, 8)
    return Playthrough("WIN", np.stack([x, 200 + x % 37], axis=1))


@dataclass(frozen=True)
class Coins(Term):
    def values(self, survey):
        return [str(segment).count("o") for segment in survey.level.segments()[1:]]


def test_the_same_play_gives_the_references_rewards(reference_data):
    reference = expected(reference_data, "rewards.json")
    assert {name: SimulationPool.get_histlen(name) for name in PRESETS} == reference["histlen"]
    for case in reference["cases"]:
        level = reference_level(reference_data, case["level"])
        played = survey(level, simulator=recorded(case["attempts"]))
        assert (played.restarts, played.trace.tolist()) == (case["restarts"], case["trace"])
        assert list(map(len, played.segment_traces)) == [segment["points"] for segment in case["segments"]]
        assert played.segment_playable == [segment["playable"] for segment in case["segments"]]
        for preset, rewards in case["presets"].items():
            ours = evaluate(level, preset, simulator=recorded(case["attempts"]))
            assert ours == {term: close(values) for term, values in rewards.items()}
        (ours,) = evaluate(played, [MeanDivergenceFun(goal=0.14)]).values()
        assert ours == close(case["mean_divergence_fun_goal_0.14"])


@settings(max_examples=25)
@given(seed=seeds)
def test_terms_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    level = noise(rng, 5, rng.choice([7, 32, 50, 83, 96]), rng.uniform(0, 0.5), "XSog")
    played, rows = survey(level, simulator=walker), str(level).split()
    n, m, stride = rng.integers(1, 6), rng.integers(1, 5), rng.choice([3, 8, 16, 24])
    terms = [
        LevelSACN(goal=0.2, n=n),
        GameplaySACN(goal=0.1, n=n),
        Fun(windows=n, stride=stride),
        HistoricalDeviation(m=m, n=n),
        MeanDivergenceFun(goal=0.02, n=n, stride=stride),
    ]
    assert evaluate(played, terms) == {
        "LevelSACN": close(oracle.novelty(oracle.segments(rows), oracle.js, 0.2, n)),
        "GameplaySACN": close(oracle.novelty(played.segment_traces, oracle.trace_divergence, 0.1, n)),
        "Fun": close(oracle.fun(rows, n, stride)),
        "HistoricalDeviation": close(oracle.historical_deviation(rows, m, n)),
        "MeanDivergenceFun": close(oracle.mean_divergence_fun(rows, 0.02, n, stride)),
    }


@given(seed=seeds)
def test_any_play_is_split_into_segments_by_the_plain_rule(seed):
    rng = np.random.default_rng(seed)

    def stumbler(level):
        x = 8 + rng.normal(60, 90, rng.integers(1, 8)).cumsum()
        x = x.clip(1, 16 * level.width - 17)
        return Playthrough("LOSE", np.stack([x, x % 7], axis=1))

    played = survey(flat(90), simulator=stumbler)
    plain = oracle.by_segment(played.trace.tolist(), played.restarts)
    assert (
        list(zip((trace.tolist() for trace in played.segment_traces), played.segment_playable, strict=True))
        == plain
    )


def test_a_segment_that_stops_the_player_is_penalised():
    played = survey(flat(96, wall(40, 9), gap(66, 13)))
    assert played.segment_playable == [True, True, False, True, False, True]
    assert played.restarts[0] == 40
    assert evaluate(played, "fp")["Playability"] == [0, -10, 0, -10, 0]


def test_identical_segments_worked_by_hand():
    rewards = evaluate(flat(48), "fhp") | evaluate(flat(48), "lp")
    assert rewards == {
        "Fun": close([-30 * 0.26**2] * 2),
        "HistoricalDeviation": [0, 0],
        "LevelSACN": [0, 0],
        "Playability": [0, 0],
    }


@pytest.mark.parametrize(
    ("level", "entered"),
    [
        (flat(16), [True]),
        (flat(33), [True, True, False]),
        (flat(64, (13, 20, "F")), [True, True, False, False]),
        (flat(64, (13, 35, "M")), [False, False, True, True]),
        (flat(32, (13, 0, "F")), [False, False]),
        (flat(48, wall(20, 9), (4, 20, "F")), [True, True, False]),
    ],
    ids=["one segment", "exit alone", "early exit", "late start", "start at exit", "restart at exit"],
)
def test_segments_that_mario_never_enters_get_zero_for_play(level, entered):
    played = survey(level)
    assert [len(trace) > 0 for trace in played.segment_traces] == entered
    rewards = evaluate(played)
    for index, was_entered in enumerate(entered[1:]):
        assert was_entered or rewards["GameplaySACN"][index] == rewards["Playability"][index] == 0
    assert {len(values) for values in rewards.values()} == {len(entered) - 1}


def test_a_simulator_that_gets_nowhere_still_ends():
    assert survey(flat(5), simulator=lambda level: Playthrough("LOSE", [])).restarts == [1, 2, 3, 4]


def test_presets_compose_with_a_users_terms():
    level = example_levels()["meadow"]
    rewards = evaluate(level, [*PRESETS["lp"], Coins(0.5), LevelSACN(n=1, name="Recent")])
    assert list(rewards) == ["LevelSACN", "Playability", "Coins", "Recent"]
    assert rewards["Coins"] == [0, 2.5, 0, 1.5, 1]
    assert rewards["LevelSACN"] == [2 * value for value in evaluate(level)["LevelSACN"]]


def test_a_term_may_be_a_plain_class():
    class Constant(Term):
        history = 4

        def __init__(self, value):
            self.value = value

        def values(self, survey):
            return [self.value] * 2

    assert evaluate(flat(48), [Constant(3)]) == {"Constant": [3, 3]}
    assert SimulationPool.get_histlen([Constant(3), Playability()]) == 4


class TooFew(Term):
    def values(self, survey):
        return [1]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"preset": "fun"}, ValueError, "preset must be one of 'default', 'lgp'"),
        ({"preset": []}, TypeError, "preset must be a preset's name or a list of Term objects"),
        ({"preset": [Playability]}, TypeError, "list of Term objects"),
        ({"preset": PRESETS["lp"] + PRESETS["gp"]}, ValueError, "two terms called 'Playability'"),
        ({"preset": [TooFew()]}, ValueError, "values of TooFew must be 2 numbers"),
        ({"simulator": "java"}, TypeError, "simulator must be a function"),
        ({"simulator": lambda level: None}, TypeError, "simulator must return a Playthrough, got None"),
        ({"simulator": lambda level: Playthrough("won", [])}, ValueError, "status must be one of"),
        ({"simulator": lambda level: Playthrough("WIN", [1, 2])}, ValueError, "trace must have shape"),
        ({"simulator": lambda level: Playthrough("WIN", [[math.inf, 0]])}, ValueError, "must be finite"),
        ({"level": survey(flat(9)), "simulator": walker}, ValueError, "simulator must be None"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, error, message):
    with pytest.raises(error, match=message):
        evaluate(**{"level": flat(48)} | arguments)


@pytest.mark.parametrize(
    ("term", "setting"),
    [
        (Playability, {"magnitude": math.nan}),
        (Playability, {"name": 3}),
        (LevelSACN, {"goal": 0}),
        (LevelSACN, {"n": 0}),
        (LevelSACN, {"size": 17}),
        (GameplaySACN, {"window": -1}),
        (Fun, {"band": (1, 0)}),
        (Fun, {"band": 1}),
        (Fun, {"stride": 0}),
        (HistoricalDeviation, {"m": 1.5}),
        (MeanDivergenceFun, {"goal": -1}),
    ],
)
def test_bad_settings_of_a_term_are_refused_by_name(term, setting):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(setting))}.* must be"):
        term(**setting)
