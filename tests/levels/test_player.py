import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal

from fastrl.levels import Level, Playthrough, evaluate, example_levels, is_playable, play, replay, survey
from tests.levels.cases import EVERY_TILE, arena, expected, flat, gap, noise, reference_level, seeds, wall
from tests.robustness.interrupts import ticking


def check_replays(level, game):
    again = replay(level, game.buttons)
    assert again.status == game.status
    assert_array_equal(again.trace, game.trace)
    assert (game.failure is None) == (game.status == "WIN")


@pytest.fixture(scope="module")
def surveys(reference_data):
    verdicts = expected(reference_data, "verdicts.json")["levels"]
    return [(verdict, survey(reference_level(reference_data, verdict["level"]))) for verdict in verdicts]


def test_it_wins_135_reference_levels_and_all_that_the_reference_won(surveys):
    assert sum(played.playable for _, played in surveys) >= 135
    for verdict, played in surveys:
        check_replays(played.level, played.attempts[0])
        assert played.playable or not verdict["winning_buttons"], verdict["level"]


def test_it_passes_99_percent_of_the_segments_that_the_reference_always_passed(surveys):
    passed = [
        ours
        for verdict, played in surveys
        for ours, *theirs in zip(
            played.segment_playable, *filter(None, verdict["segment_playable"]), strict=False
        )
        if all(theirs)
    ]
    assert len(passed) > 1900
    assert np.mean(passed) >= 0.99


def test_the_example_levels_play_as_documented():
    verdicts = {name: is_playable(level) for name, level in example_levels().items()}
    assert verdicts == {"chasm": False, "foundry": True, "meadow": True, "treetops": True}


@pytest.mark.parametrize(
    "marks",
    [
        [gap(20, 9)],
        [wall(20, 4)],
        [(10, 8, "%%%"), (6, 13, "#" * 25), (6, 37, "/".join("#" * 8))],
        [(10, 28, "2"), wall(30, 7)],
        [(0, 20, "/".join(["#" * 14] * 11)), (12, 23, "TT---TT/TT---TT")],
        [(13, 10, "y" * 4), (13, 25, "K-R-k-G-Y"), (12, 45, "B/b")],
    ],
    ids=["long jump", "high jump", "dead end", "hidden step", "waiting for piranhas", "enemies"],
)
def test_it_gets_past(marks):
    level = flat(60, *marks)
    game = play(level)
    assert game.status == "WIN"
    check_replays(level, game)


def test_a_failure_says_where_and_why():
    walled = play(flat(80, wall(60, 9)))
    assert (walled.status, walled.failure.column, walled.failure.reason) == ("RUNNING", 59, "budget")
    boxed = play(flat(80, (11, 0, "####/---#/M--#")))
    assert (boxed.status, boxed.failure.column, boxed.failure.reason) == ("RUNNING", 2, "options")
    fallen = play(flat(80, gap(30, 25)))
    assert fallen.status == "LOSE"
    assert 30 < fallen.failure.column < 55
    assert fallen.failure.x == fallen.trace[:, 0].max()


def test_the_budget_decides_and_the_result_repeats():
    level = example_levels()["foundry"]
    assert play(level, budget=1).failure.reason == "budget"
    assert_array_equal(play(level).buttons, play(str(level)).buttons)
    assert_array_equal(play(level).buttons, play(level, budget=2_000_000).buttons)


@pytest.mark.parametrize("budget", [0, 2_000_001, 1.5, None])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises((TypeError, ValueError), match="budget must be"):
        play(flat(20), budget=budget)


@pytest.mark.parametrize("level", ["-M-\n-XX", "--\n?X", flat(30, gap(0, 1))])
def test_a_level_that_is_won_is_playable_whatever_its_first_column(level):
    assert play(level).status == "WIN"
    assert is_playable(level)
    assert survey(level).playable


def test_another_simulator_gives_the_verdict():
    assert is_playable(flat(40, wall(9, 12)), simulator=lambda level: Playthrough("WIN", np.zeros((0, 2))))


def test_the_widest_level_is_won_though_the_search_outgrows_its_memory():
    level = Level.join([example_levels()["meadow"]] * 682)
    level += flat(65_536 - level.width)
    game = play(level)
    assert game.status == "WIN"
    check_replays(level, game)


@settings(max_examples=100)
@given(seed=seeds)
def test_any_level_ends_in_a_game_that_replays(seed):
    level = arena(np.random.default_rng(seed))
    check_replays(level, play(level, budget=1500))


@settings(max_examples=40)
@given(seed=seeds)
def test_noise_of_any_density_gets_finite_rewards(seed):
    rng = np.random.default_rng(seed)
    level = noise(rng, rng.integers(1, 40), rng.integers(1, 70), rng.random() ** 2, EVERY_TILE + "MF")
    for preset in ("default", "fhp"):
        rewards = evaluate(level, preset, simulator=lambda rest: play(rest, budget=300))
        assert np.isfinite(list(rewards.values())).all()
        assert {len(values) for values in rewards.values()} == {len(level.segments()) - 1}


@pytest.mark.parametrize("tile", "XS?12%oTB*kKYMF")
def test_a_level_full_of_one_tile_is_survived(tile):
    for level in (Level("\n".join([tile * 40] * 16)), flat(40, (0, 6, "/".join([tile * 30] * 14)))):
        played = survey(level)
        check_replays(level, played.attempts[0])
        assert played.restarts == sorted(set(played.restarts))


def test_ctrl_c_stops_a_long_search():
    """Signals that wait for the search to end would run the handler once, and not three times."""
    level, calls = flat(3000, wall(2990, 13)), itertools.count(1)

    def interrupt():
        if next(calls) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), ticking(interrupt, 0.01):
        play(level, budget=2_000_000)
