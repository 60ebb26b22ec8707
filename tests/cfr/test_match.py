"""`match`, against the exact values of small games, and the matches of a run."""

import math
from types import SimpleNamespace

import numpy as np
import pyspiel
import pytest
from open_spiel.python.algorithms.expected_game_score import policy_value
from open_spiel.python.policy import FirstActionPolicy, UniformRandomPolicy

from fastrl.agents import Interrupted
from fastrl.agents.cfr import AveragePolicy, Match, match, solve
from tests.agents.files import metrics_in
from tests.cfr.games import Choice, bluff, outcome, quick
from tests.cfr.interrupts import ctrl_c_at_poll
from tests.released import RELEASED

KUHN = AveragePolicy.load(RELEASED / "folders" / "cfr-kuhn-poker", "kuhn_poker")


def always(probabilities):
    return SimpleNamespace(action_probabilities=lambda _: probabilities)


def exact(game, policy, opponent):
    seats, start = range(game.num_players()), game.new_initial_state()
    tables = [[policy if seat == own else opponent for seat in seats] for own in seats]
    return np.mean([policy_value(start, table)[own] for own, table in enumerate(tables)])


@pytest.mark.parametrize("name", ["leduc_poker", "kuhn_poker(players=3)", "python_kuhn_poker"])
def test_the_mean_is_the_exact_value_within_its_interval(name):
    game = pyspiel.load_game(name)
    policy = solve(game, quick(evaluations=0, policy_updates=20)).policy
    result = match(game, policy, "uniform", games=5999)
    assert result.games == 6000
    assert 0 < 2 * result.ci95 < result.mean
    assert result.mean == pytest.approx(exact(game, policy, UniformRandomPolicy(game)), abs=1.5 * result.ci95)


def test_the_interval_covers_the_value_19_times_in_20():
    value = exact(KUHN.game, KUHN, UniformRandomPolicy(KUHN.game))
    results = [match(KUHN.game, KUHN, "uniform", games=100, seed=seed) for seed in range(200)]
    assert 180 <= sum(abs(result.mean - value) <= result.ci95 for result in results) <= 198


def test_seats_are_swapped_on_the_same_deals():
    """Two callers see a showdown of the same cards from both sides."""
    assert match("leduc_poker", always({1: 1.0}), always({1: 1.0}), games=600) == Match(0, 0, 600)
    assert match("kuhn_poker", KUHN, KUHN, games=600) == Match(0, 0, 600)


def test_a_users_game_gives_the_value_worked_by_hand():
    """Betting wins 1 from a player who folds. Calling is never needed against one who only shows."""
    result = match(bluff(), always({1: 1}), always({0: 1, 1: 0}), games=4000)
    assert result.mean == pytest.approx(0.5, abs=0.04)
    assert result.ci95 == pytest.approx(1.961 * 0.5 / math.sqrt(2000), rel=0.01)


def test_a_seed_gives_one_result_however_the_policy_is_given():
    result = match("kuhn_poker", KUHN, "uniform", games=1200, seed=3)
    asked = SimpleNamespace(action_probabilities=KUHN.action_probabilities)
    assert match("kuhn_poker(players=2)", asked, UniformRandomPolicy(KUHN.game), games=1200, seed=3) == result
    assert match("kuhn_poker", "uniform", KUHN, games=1200, seed=3) == Match(-result.mean, result.ci95, 1200)
    assert match("kuhn_poker", KUHN, "uniform", games=1200, seed=4) != result


def test_a_single_deal_has_no_interval():
    result = match("kuhn_poker", KUHN, "uniform", games=1)
    assert (result.games, math.isnan(result.ci95)) == (2, True)


@pytest.mark.parametrize(
    ("game", "policy", "opponent", "error", "message"),
    [
        ("leduc_poker", KUHN, "uniform", ValueError, "^policy must be .* game kuhn_poker, not leduc_poker"),
        (bluff(), "uniform", KUHN, ValueError, "^opponent must be .* game kuhn_poker, not Bluff"),
        ("leduc_poker", "uniform", FirstActionPolicy(KUHN.game), ValueError, "kuhn_poker, not leduc_poker"),
        ("kuhn_poker", KUHN, "random", ValueError, "opponent must be \"uniform\" or a policy.*'random'"),
        ("kuhn_poker", AveragePolicy, KUHN, TypeError, 'policy must be "uniform" or a policy'),
        ("kuhn_poker", always({0: 0.5}), KUHN, ValueError, r"policy.action_probabilities\(\) .* {0: 0.5}"),
        ("kuhn_poker", KUHN, always({2: 1}), ValueError, "opponent.action_prob.* actions below 2"),
        ("kuhn_poker", always({-1: 1}), KUHN, ValueError, "actions below 2"),
        ("kuhn_poker", always({0: math.nan}), KUHN, ValueError, "sum to 1"),
        ("kuhn_poker", always([0.5, 0.5]), KUHN, ValueError, "must give a mapping"),
        ("leduc_poker", always({0: 1}), "uniform", ValueError, r"1 to action 0 where \[1, 2\] are legal"),
        (Choice([0, 1]), "uniform", "uniform", ValueError, "at least two players"),
        (bluff(is_terminal=lambda _: False, current_player=lambda _: 0),
         "uniform", "uniform", ValueError, "must end within 1,000 moves"),
    ],
)  # fmt: skip
def test_what_cannot_be_played_is_refused_by_name(game, policy, opponent, error, message):
    with pytest.raises(error, match=message):
        match(game, policy, opponent, games=2)


def test_a_policy_of_the_same_sizes_and_other_rules_is_refused():
    policy = solve("leduc_poker", quick(iterations=1, evaluations=0)).policy
    with pytest.raises(ValueError, match=r"has game leduc_poker, not leduc_poker\(starting_player=1\)\.$"):
        match("leduc_poker(starting_player=1)", policy, "uniform")


@pytest.mark.filterwarnings("ignore:NashConv is left out")
class TestARunWithoutNashConv:
    settings = quick(iterations=12, evaluations=6, max_histories=0, match_games=301, seed=5)

    def test_it_reports_the_matches_of_its_policy(self, tmp_path):
        solution = solve("kuhn_poker", self.settings, out=tmp_path)
        earlier = solve("kuhn_poker", quick(iterations=2, evaluations=0, seed=5)).policy
        assert solution.earlier_iteration == 2
        assert solution.vs_uniform == match("kuhn_poker", solution.policy, "uniform", games=301, seed=5)
        assert solution.vs_earlier == match("kuhn_poker", solution.policy, earlier, games=301, seed=5)
        table = metrics_in(tmp_path)
        assert [int(row["iteration"]) for row in table if row["vs_uniform_ci95"]] == [2, 4, 6, 8, 10, 12]
        assert [int(row["iteration"]) for row in table if row["vs_earlier_ci95"]] == [4, 6, 8, 10, 12]
        assert (tmp_path / "matches.png").read_bytes().startswith(b"\x89PNG")

    @pytest.mark.usefixtures("no_plots")
    def test_it_plays_a_match_again_that_was_interrupted(self, tmp_path):
        cut_short = 0
        for stops in range(99):
            try:
                with ctrl_c_at_poll(47):
                    solution = solve("kuhn_poker", self.settings, out=tmp_path, resume=stops > 0)
                break
            except Interrupted as interrupt:
                cut_short += interrupt.result.iterations % 2 == 0 and interrupt.result.vs_uniform is None
        assert cut_short
        unbroken = solve("kuhn_poker", self.settings)
        np.testing.assert_equal(outcome(solution), outcome(unbroken))
        assert solution.vs_earlier == unbroken.vs_earlier

    def test_a_lone_player_plays_none(self):
        assert solve(Choice([0, 1]), self.settings).vs_uniform is None
