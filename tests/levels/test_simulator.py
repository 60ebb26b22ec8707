import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal

from fastrl.levels import Button, play, replay
from tests.levels.cases import arena, expected, flat, gap, mashing, reference_level, seeds
from tests.oracles import level_game as oracle

RUN_RIGHT = Button.RIGHT | Button.RUN


def single(value):
    return float(np.float32(value))


def test_every_recorded_episode_is_reproduced_bit_for_bit(reference_data):
    episodes = expected(reference_data, "physics.json.gz")["episodes"]
    assert len(episodes) == 179
    for episode in episodes:
        name, buttons = episode["name"], episode["buttons"]
        level = episode.get("text") or reference_level(reference_data, episode["level"])
        start = {
            "mode": episode["start_mode"],
            "lives": episode["start_lives"],
            "clock_ms": episode["clock_ms"],
        }
        game = replay(level, buttons, **start)
        assert_array_equal(game.trace, np.float32([episode["x"], episode["y"]]).T, name, strict=True)
        assert game.modes.tolist() == episode["mode"], name
        for total in ("status", "kills", "coins", "lives", "ticks"):
            assert getattr(game, total) == episode[total], name
        for snapshot in episode["snapshots"]:
            game = replay(level, buttons[: snapshot["frame"] + 1], **start)
            assert game.velocity == (single(snapshot["vx"]), single(snapshot["vy"])), name
            assert game.coins == snapshot["coins"], name
            assert game.bodies == [(kind, single(x), single(y)) for kind, x, y in snapshot["bodies"]], name


def test_the_reference_players_wins_replay(reference_data):
    wins = [each for each in expected(reference_data, "verdicts.json")["levels"] if each["winning_buttons"]]
    assert len(wins) == 102
    for win in wins:
        buttons = [int(digit, 32) for digit in win["winning_buttons"]]
        assert replay(reference_level(reference_data, win["level"]), buttons).status == "WIN", win["level"]


@settings(max_examples=80)
@given(seed=seeds)
def test_games_on_levels_of_any_shape_match_the_plain_rules(seed):
    rng = np.random.default_rng(seed)
    level, buttons, mode, lives = arena(rng), mashing(rng, 220), int(rng.integers(3)), int(rng.integers(6))
    game = replay(level, buttons, mode=mode, lives=lives)
    plain, frames = oracle.replay(str(level), buttons, mode, lives)
    assert list(zip(*game.trace.T, game.modes, strict=True)) == frames
    assert game.bodies == [(body.kind, body.x, body.y) for body in plain.bodies]
    assert game.velocity == (plain.mario.vx, plain.mario.vy)
    for total in ("status", "kills", "coins", "lives", "ticks"):
        assert getattr(game, total) == getattr(plain, total)


def test_the_first_steps_worked_by_hand():
    game = replay(flat(20), [Button.RIGHT] * 2)
    first = np.float32(0.6)
    second = first * np.float32(0.89) + first
    assert game.trace.tolist() == [[np.float32(8) + first, 223], [np.float32(8) + first + second, 223]]
    assert (game.status, game.ticks) == ("RUNNING", 3)


def test_each_ending_drops_the_buttons_after_it():
    won = replay(flat(10), [RUN_RIGHT] * 500)
    assert (won.status, won.trace[-1, 0]) == ("WIN", 144)
    assert len(won.buttons) == len(won.trace) == len(won.modes) < 30
    assert replay(flat(40, gap(5, 10)), [RUN_RIGHT] * 500).status == "LOSE"
    late = replay(flat(10), [0] * 500, clock_ms=300)
    assert (late.status, len(late.trace)) == ("TIME_OUT", 9)


def test_starting_at_the_exit_wins_without_a_frame():
    game = replay(flat(20, (13, 0, "F")), [RUN_RIGHT])
    assert (game.status, game.trace.shape) == ("WIN", (0, 2))


def test_resting_bodies_stay_grounded_when_subnormals_are_flushed():
    torch = pytest.importorskip("torch")
    level, buttons = flat(30, (9, 8, "-r-/XXX")), [0] * 900 + [Button.JUMP] * 5
    usual = replay(level, buttons, clock_ms=10**5)
    torch.set_flush_denormal(True)
    try:
        flushed = replay(level, buttons, clock_ms=10**5)
    finally:
        torch.set_flush_denormal(False)
    assert usual.trace[-1, 1] < 200
    assert_array_equal(flushed.trace, usual.trace)
    assert flushed.bodies == usual.bodies


def test_a_game_with_more_than_1024_bodies_is_refused():
    def shaft(rows):
        return "\n".join(["#yyyyyy#M#yyyyyyy#"] + ["#yyyyyy#-#yyyyyyy#"] * (rows - 1) + ["X" * 18])

    assert len(replay(shaft(78), [0] * 150).bodies) == 13 * 78
    for run in (lambda level: replay(level, [0] * 150), play):
        with pytest.raises(ValueError, match="level must have at most 1,024 enemies and items alive at once"):
            run(shaft(79))


def test_threads_and_copies_give_the_same_game():
    rng = np.random.default_rng(1)
    level, buttons = flat(200, (13, 20, "g-k-y-K-r")), mashing(rng, 2000)
    with ThreadPoolExecutor(4) as pool:
        games = list(pool.map(lambda _: replay(level, buttons, lives=50), range(8)))
    for game in games:
        assert_array_equal(pickle.loads(pickle.dumps(game)).trace, games[0].trace)


@pytest.mark.parametrize(
    "convert", [bytes, bytearray, tuple, np.array, lambda masks: np.repeat(masks, 2)[::2]]
)
def test_buttons_come_in_any_sequence(convert):
    assert replay(flat(20), convert([10, 26, 0])).buttons.tolist() == [10, 26, 0]


def test_the_result_does_not_share_the_callers_buttons():
    buttons = np.full(3, 2, np.uint8)
    game = replay(flat(20), buttons)
    buttons[:] = 0
    assert game.buttons.tolist() == [2, 2, 2]
    assert replay(flat(20), []).trace.shape == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"buttons": [32]}, ValueError, "buttons must hold masks from 0 to 31, got 32"),
        ({"buttons": [-1]}, ValueError, "buttons must hold integers"),
        ({"buttons": [1.5]}, ValueError, "buttons must hold integers"),
        ({"buttons": [[1]]}, ValueError, r"buttons must have shape \(F,\), got \(1, 1\)"),
        ({"buttons": "aa"}, TypeError, "buttons must hold numbers"),
        ({"mode": 3}, ValueError, "mode must be at most 2, got 3"),
        ({"lives": -1}, ValueError, "lives must be at least 0"),
        ({"clock_ms": 0}, ValueError, "clock_ms must be at least 1"),
        ({"clock_ms": 2**40}, ValueError, "clock_ms must be at most"),
        ({"level": None}, TypeError, "level must be a Level or a level's text, got None"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, error, message):
    with pytest.raises(error, match=message):
        replay(**{"level": flat(20), "buttons": [0]} | arguments)
