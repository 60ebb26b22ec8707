"""Checkpoints, going on from them, and policy files."""

import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pyspiel
import pytest
from numpy.testing import assert_equal
from open_spiel.python.algorithms import exploitability

from fastrl.agents import Interrupted
from fastrl.agents.cfr import AveragePolicy, solve
from tests.agents.files import rewrite, weights_of
from tests.cfr.games import outcome, quick
from tests.released import RELEASED

STORED = RELEASED / "folders" / "cfr-kuhn-poker"
STORED_NASH_CONV = 0.756105

pytestmark = pytest.mark.usefixtures("no_plots")


def test_a_killed_run_goes_on_from_its_last_checkpoint(tmp_path):
    settings, rows = quick(checkpoint_every=1e-9), []
    with pytest.raises(ZeroDivisionError):
        solve("kuhn_poker", settings, out=tmp_path, on_progress=lambda row: 1 / (row["iteration"] - 2))
    solution = solve("kuhn_poker", quick(), out=tmp_path, resume=True, on_progress=rows.append)
    assert_equal(outcome(solution), outcome(solve("kuhn_poker", quick())))
    assert 0 < len(rows) < 3
    assert len(list((tmp_path / "checkpoint").iterdir())) == 2


def test_more_iterations_lengthen_a_finished_run(tmp_path):
    first = solve("kuhn_poker", quick(iterations=2), out=tmp_path)
    assert solve("kuhn_poker", quick(iterations=2), out=tmp_path, resume=True).nash_conv == first.nash_conv
    longer, unbroken = solve("kuhn_poker", quick(), out=tmp_path, resume=True), solve("kuhn_poker", quick())
    assert_equal(weights_of(longer.policy), weights_of(unbroken.policy))
    assert longer.nash_conv == unbroken.nash_conv
    assert longer.seconds > first.seconds


def test_an_old_checkpoint_does_not_replace_a_later_policy(tmp_path):
    solve("kuhn_poker", quick(iterations=1), out=tmp_path)
    solve("kuhn_poker", quick(checkpoint_every=0), out=tmp_path, resume=True)
    later = (tmp_path / "policy.safetensors").read_bytes()
    with pytest.raises(ValueError, match="iterations must be at least"):
        solve("kuhn_poker", quick(iterations=1), out=tmp_path, resume=True)
    assert (tmp_path / "policy.safetensors").read_bytes() == later


def test_sigterm_saves_the_run(tmp_path):
    with pytest.raises(Interrupted):
        solve("kuhn_poker", quick(), out=tmp_path, on_progress=lambda _: signal.raise_signal(signal.SIGTERM))
    rows = []
    solution = solve("kuhn_poker", quick(), out=tmp_path, resume=True, on_progress=rows.append)
    assert rows[0]["iteration"] > 1
    assert_equal(weights_of(solution.policy), weights_of(solve("kuhn_poker", quick()).policy))


@pytest.fixture
def run(tmp_path):
    """A copy of the stored run, whose settings are `quick()`."""
    return Path(shutil.copytree(STORED, tmp_path / "run"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_version_1_policy_has_its_nash_conv():
    policy = AveragePolicy.load(STORED, "kuhn_poker(players=2)")
    assert exploitability.nash_conv(policy.game, policy) == pytest.approx(STORED_NASH_CONV, abs=1e-5)


@pytest.mark.parametrize(
    ("game", "changes", "message"),
    [
        ("leduc_poker", {}, "that run has game 'kuhn_poker', not 'leduc_poker'.$"),
        ("kuhn_poker", {"seed": 1, "traversals": 5}, "that run has traversals 20, not 5; seed 0, not 1"),
        ("kuhn_poker", {"iterations": 2}, "iterations must be at least the 3"),
    ],
)
def test_another_run_is_not_resumed(run, game, changes, message):
    before = contents(run)
    with pytest.raises(ValueError, match=message):
        solve(game, quick(**changes), out=run, resume=True)
    with pytest.raises(FileExistsError, match="must not hold an earlier run"):
        solve(game, quick(**changes), out=run)
    assert contents(run) == before


@pytest.mark.parametrize("name", ["state.safetensors", "buffer-*.npz"])
def test_a_checkpoint_that_was_cut_short_is_refused(run, name):
    (path,) = run.glob(f"checkpoint/{name}")
    path.write_bytes(path.read_bytes()[:-50])
    before = contents(run)
    with pytest.raises(ValueError, match=path.name):
        solve("kuhn_poker", quick(), out=run, resume=True)
    assert contents(run) == before


def test_a_policy_file_must_be_whole_and_of_the_same_game(run):
    path = run / "policy.safetensors"
    with pytest.raises(ValueError, match="has game kuhn_poker, not leduc_poker; actions 2, not 3"):
        AveragePolicy.load(path, "leduc_poker")
    with pytest.raises(FileNotFoundError, match="no such file"):
        AveragePolicy.load(run / "checkpoint", "kuhn_poker")
    rewrite(path, hidden=[9])
    with pytest.raises(ValueError, match=r"damaged policy file: it lacks .* 0\.weight"):
        AveragePolicy.load(path, "kuhn_poker")


IN_TURNS = "turn_based_simultaneous_game(game={})".format


@pytest.mark.parametrize(
    ("game", "same", "other"),
    [
        ("leduc_poker", "leduc_poker(players=2)", "leduc_poker(starting_player=1)"),
        (IN_TURNS("matrix_pd()"), IN_TURNS("matrix_pd()"), IN_TURNS("matrix_mp()")),
        (
            "zerosum(game=leduc_poker(starting_player=0))",
            "zerosum(game=leduc_poker())",
            "zerosum(game=leduc_poker(starting_player=1))",
        ),
        (
            "dark_hex(board_size=2)",
            "dark_hex(board_size=2,num_cols=2)",  # a default that follows another parameter
            "dark_hex(board_size=2,gameversion=adh)",
        ),
    ],
)
def test_a_game_is_its_name_and_parameters_with_the_defaults_filled_in(game, same, other, tmp_path):
    settings = quick(iterations=1, traversals=2, evaluations=0)
    policy = solve(game, settings, out=tmp_path).policy
    assert_equal(weights_of(AveragePolicy.load(tmp_path, same)), weights_of(policy))
    with pytest.raises(ValueError, match=r"game must be the one of .* which has game"):
        AveragePolicy.load(tmp_path, other)
    with pytest.raises(ValueError, match="that run has game"):
        solve(other, settings, out=tmp_path, resume=True)
    assert solve(same, replace(settings, iterations=2), out=tmp_path, resume=True).iterations == 2


def test_a_version_1_checkpoint_resumes_with_a_default_spelt_out(run):
    assert solve("kuhn_poker(players=2)", quick(iterations=4), out=run, resume=True).iterations == 4


def test_a_policy_answers_only_for_the_player_who_moves():
    game = pyspiel.load_game("kuhn_poker")
    policy, state = AveragePolicy.load(STORED, game), game.new_initial_state()
    with pytest.raises(ValueError, match="state must be a player's turn"):
        policy(state)
    state = state.child(0).child(1)
    assert sum(policy(state, 0).values()) == pytest.approx(1)
    with pytest.raises(ValueError, match="player_id must be 0"):
        policy(state, 1)
