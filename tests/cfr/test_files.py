"""Checkpoints, going on from them, and policy files."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pyspiel
import pytest
from numpy.testing import assert_equal
from open_spiel.python.algorithms import exploitability

from fastrl.agents import Interrupted
from fastrl.agents._tensor_file import read_tensors, write_tensors
from fastrl.agents.cfr import AveragePolicy, _traversal, solve
from fastrl.agents.cfr._run import Run
from tests.cfr.games import quick, weights
from tests.released import RELEASED

STORED = RELEASED / "folders" / "cfr-kuhn-poker"
STORED_NASH_CONV = 0.756105


def outcome(solution):
    return weights(solution), [row | {"seconds": 0} for row in solution.metrics]


def every(monkeypatch, count, act):
    """Calls `act` at every so many pauses, a few more each time so that a repeated phase gets further."""
    pause, left = Run._stop_if_asked, [count, count]

    def counted(run):
        left[0] -= 1
        if left[0] == 0:
            left[:] = [left[1] + 1] * 2
            act()
        pause(run)

    monkeypatch.setattr(Run, "_stop_if_asked", counted)


@pytest.fixture
def small_lots(monkeypatch):
    """Traversals store rows many times on their way, and plots are not drawn."""
    monkeypatch.setattr(_traversal, "_BATCH", 6)
    monkeypatch.setattr(_traversal, "_WAITING_BYTES", 100)
    monkeypatch.setattr("fastrl.agents.cfr._folder.Folder.draw", lambda *_: None)


@pytest.mark.usefixtures("small_lots")
def test_a_run_interrupted_again_and_again_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    settings = quick(memory_mb=0.003, evaluations=3)  # the reservoirs overflow
    expected = outcome(solve("kuhn_poker", settings))
    every(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGINT))
    for stops in range(99):
        try:
            solution = solve("kuhn_poker", settings, out=tmp_path, resume=stops > 0)
            break
        except Interrupted as interrupt:
            assert_equal(AveragePolicy.load(tmp_path, "kuhn_poker")._layers, interrupt.result.policy._layers)
    assert stops > 8
    assert_equal(outcome(solution), expected)


@pytest.mark.usefixtures("small_lots")
def test_a_killed_run_goes_on_from_its_last_checkpoint(tmp_path, monkeypatch):
    expected = outcome(solve("kuhn_poker", quick()))
    with monkeypatch.context() as patch:
        every(patch, 45, lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            solve("kuhn_poker", quick(checkpoint_every=1e-9), out=tmp_path)
    rows = []
    assert_equal(
        outcome(solve("kuhn_poker", quick(), out=tmp_path, resume=True, on_progress=rows.append)), expected
    )
    assert 0 < len(rows) < 3
    assert len(list((tmp_path / "checkpoint").iterdir())) == 2


@pytest.mark.usefixtures("small_lots")
def test_more_iterations_lengthen_a_finished_run(tmp_path):
    first = solve("kuhn_poker", quick(iterations=2), out=tmp_path)
    assert solve("kuhn_poker", quick(iterations=2), out=tmp_path, resume=True).nash_conv == first.nash_conv
    longer, unbroken = solve("kuhn_poker", quick(), out=tmp_path, resume=True), solve("kuhn_poker", quick())
    assert np.array_equal(weights(longer), weights(unbroken))
    assert longer.nash_conv == unbroken.nash_conv
    assert longer.seconds > first.seconds


@pytest.fixture
def run(tmp_path):
    """A copy of the stored run, whose settings are `quick()`."""
    return Path(shutil.copytree(STORED, tmp_path / "run"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.usefixtures("small_lots")
def test_version_1_files_still_open(run):
    policy = AveragePolicy.load(run, "kuhn_poker(players=2)")
    assert exploitability.nash_conv(policy.game, policy) == pytest.approx(STORED_NASH_CONV, abs=1e-5)
    solution = solve("kuhn_poker", quick(iterations=4), out=run, resume=True)
    assert solution.metrics[2]["nash_conv"] == pytest.approx(STORED_NASH_CONV, abs=1e-5)
    assert solution.metrics[3]["rows"] > solution.metrics[2]["rows"] > 40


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
    description, arrays = read_tensors(path, "cfr_policy", 1)
    write_tensors(path, "cfr_policy", description | {"hidden": [9]}, arrays)
    with pytest.raises(ValueError, match=r"damaged policy file: it lacks .* 0\.weight"):
        AveragePolicy.load(path, "kuhn_poker")


def test_a_policy_answers_only_for_the_player_who_moves():
    game = pyspiel.load_game("kuhn_poker")
    policy, state = AveragePolicy.load(STORED, game), game.new_initial_state()
    with pytest.raises(ValueError, match="state must be a player's turn"):
        policy(state)
    state = state.child(0).child(1)
    assert sum(policy(state, 0).values()) == pytest.approx(1)
    with pytest.raises(ValueError, match="player_id must be 0"):
        policy(state, 1)
