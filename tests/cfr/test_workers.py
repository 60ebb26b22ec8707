"""Traversals and matches in worker processes."""

import os
import threading
from types import SimpleNamespace

import psutil
import pytest
from numpy.testing import assert_equal
from open_spiel.python.games.kuhn_poker import KuhnPokerGame

from fastrl.agents import Interrupted
from fastrl.agents.cfr import solve
from fastrl.parallel import WorkerDiedError
from tests.cfr.games import HOLDEM, bluff, outcome, quick
from tests.cfr.interrupts import ctrl_c_at_poll

pytestmark = [pytest.mark.usefixtures("no_plots"), pytest.mark.filterwarnings("ignore:NashConv is left out")]


def test_any_number_of_workers_gives_one_result_even_if_it_changes_midway(tmp_path):
    def settings(workers):
        return quick(iterations=1, traversals=145, match_games=600, memory_mb=2, workers=workers)

    children = set(psutil.Process().children())
    alone = solve(HOLDEM, settings(1))
    with pytest.raises(Interrupted), ctrl_c_at_poll(40):  # within the first shards
        solve(HOLDEM, settings(1), out=tmp_path)
    with pytest.raises(Interrupted), ctrl_c_at_poll(3):
        solve(HOLDEM, settings(3), out=tmp_path, resume=True)
    assert set(psutil.Process().children()) <= children
    assert_equal(outcome(solve(HOLDEM, settings(2), out=tmp_path, resume=True)), outcome(alone))
    assert alone.vs_uniform.games == 600


def long_game(in_a_worker):
    """One player has 15 turns, so two traversals are two shards."""
    parent = os.getpid()
    return bluff(
        is_terminal=lambda state: len(state.moves) == 16,
        current_player=lambda _: 0,
        returns=lambda _: [0, 0] if os.getpid() == parent else in_a_worker(),
    )


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (lambda: [1], ValueError, r"returns\(\) must give 2 finite numbers, got \[1\]"),
        (lambda: os._exit(3), WorkerDiedError, "exited with status 3"),
    ],
)
def test_a_failure_in_a_worker_ends_the_run_and_saves_it(fault, error, message, tmp_path):
    with pytest.raises(error, match=message):
        solve(long_game(fault), quick(traversals=2, evaluations=0, workers=2), out=tmp_path)
    assert (tmp_path / "policy.safetensors").exists()


def test_a_game_that_cannot_reach_a_worker_is_refused_before_anything_is_written(tmp_path):
    game = bluff()
    game.lock = threading.Lock()
    with pytest.raises(TypeError, match=r"game must be picklable to reach 2 workers, but Bluff .*lock"):
        solve(game, quick(workers=2), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_game_with_its_own_generator_stays_in_this_process():
    class Hiding(KuhnPokerGame):
        def get_type(self):
            kind = super().get_type()
            fields = {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_")}
            return SimpleNamespace(**fields | {"chance_mode": kind.ChanceMode.SAMPLED_STOCHASTIC})

    with pytest.warns(UserWarning, match="workers is not used"):
        assert solve(Hiding(), quick(evaluations=0, workers=2)).iterations == 3
