"""Whole runs, their NashConv, and the games that are refused."""

import json
import math
import runpy
import signal
import subprocess
import sys
from dataclasses import asdict

import psutil
import pyspiel
import pytest
from open_spiel.python.algorithms import expected_game_score, exploitability
from open_spiel.python.policy import Policy

from fastrl.agents import Interrupted
from fastrl.agents.cfr import CFRSettings, solve
from tests.agents.files import metrics_in, weights_of
from tests.cfr.games import EXAMPLE, EXAMPLES, HOLDEM, Choice, Disguised, bluff, quick


def test_the_defaults_solve_kuhn_poker(tmp_path):
    game, rows = pyspiel.load_game("kuhn_poker"), []
    solution = solve(game, out=tmp_path, on_progress=rows.append)
    assert isinstance(solution.policy, Policy)
    assert solution.nash_conv == pytest.approx(exploitability.nash_conv(game, solution.policy), abs=1e-6)
    assert solution.nash_conv < 0.03
    value, _ = expected_game_score.policy_value(game.new_initial_state(), [solution.policy] * 2)
    assert value == pytest.approx(-1 / 18, abs=0.005)

    table = metrics_in(tmp_path)
    assert [int(row["iteration"]) for row in table] == [row["iteration"] for row in rows]
    assert len(table) == solution.iterations == CFRSettings().iterations
    assert len([row for row in table if row["nash_conv"]]) == CFRSettings().evaluations
    assert float(table[-1]["nash_conv"]) == solution.nash_conv
    saved = json.loads((tmp_path / "settings.json").read_text())
    assert CFRSettings(**saved["settings"]) == CFRSettings()
    assert (tmp_path / "nash_conv.png").read_bytes().startswith(b"\x89PNG")


def test_the_example_finds_its_games_equilibrium(capsys):
    runpy.run_path(str(EXAMPLES / "own_game.py"))["main"](25)
    bluffs, calls, nash_conv = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert (bluffs, calls, nash_conv) == pytest.approx((1 / 3, 2 / 3, 0), abs=0.1)


def test_a_lone_player_learns_the_better_action():
    game = Choice([-1, 2])
    policy = solve(game, quick(iterations=10, updates=10, policy_updates=30)).policy
    assert policy.action_probabilities(game)[1] > 0.95


def test_one_seed_gives_one_result_on_one_thread_or_two():
    def weights(**changes):
        settings = quick(**{"evaluations": 0, "hidden": (256,)} | changes)
        return weights_of(solve("leduc_poker", settings).policy)["0.weight"].tolist()

    first = weights()
    assert weights(evaluations=2, threads=2) == first
    assert weights(seed=1) != first != weights(warm_start=False)


@pytest.mark.parametrize(
    "name", ["kuhn_poker(players=3)", "python_kuhn_poker", "turn_based_simultaneous_game(game=matrix_rps())"]
)
def test_nash_conv_is_openspiels(name):
    solution = solve(name, quick())
    assert solution.nash_conv == pytest.approx(
        exploitability.nash_conv(solution.policy.game, solution.policy)
    )


def test_a_users_game_gets_the_nash_conv_of_its_twin_in_openspiel():
    game = pyspiel.load_game("leduc_poker(suit_isomorphism=True)")
    assert solve(Disguised(game), quick()).nash_conv == pytest.approx(solve(game, quick()).nash_conv)


def test_a_large_tree_gets_its_nash_conv_from_a_worker_that_then_ends():
    """The example's game, dealt from 5,000 cards of which every other one wins."""
    game = bluff(
        chance_outcomes=lambda _: [(card, 1 / 5000) for card in range(5000)],
        child=lambda state, move: type(state)((*state.moves, move % 2)),
    )
    process = psutil.Process()
    before, during = set(process.children()), set()
    solution = solve(game, quick(), on_progress=lambda _: during.update(process.children()))
    assert during - before
    assert set(process.children()) <= before

    hand = type(game.new_initial_state())
    bluffs, bets, calls = (solution.policy.action_probabilities(hand(x))[1] for x in [(0,), (1,), (0, 1)])
    first_players_best = (max(-1, 1 - 3 * calls) + 1 + calls) / 2
    second_players_best = (bets - bluffs) / 2 + max(-(bluffs + bets) / 2, bluffs - bets)
    assert solution.nash_conv == pytest.approx(first_players_best + second_players_best)


def test_holdem_runs_within_its_memory_and_without_nash_conv(tmp_path):
    with pytest.warns(UserWarning, match="NashConv is left out: .* more than max_histories"):
        solution = solve(HOLDEM, quick(memory_mb=0.1, match_games=100), out=tmp_path)
    assert math.isnan(solution.nash_conv)
    assert [row["rows"] for row in solution.metrics[1:]] == [3 * 42] * 2  # of 784 bytes each
    assert not (tmp_path / "nash_conv.png").exists()
    state = solution.policy.game.new_initial_state()
    while not state.is_terminal():
        state.apply_action(
            state.legal_actions()[0] if state.is_chance_node() else solution.policy.sample_action(state)
        )
    assert sum(state.returns()) == 0


def test_a_game_whose_traversals_cannot_end_warns_and_can_be_stopped():
    def stop(_):
        calls.append(None)
        if len(calls) == 3000:
            signal.raise_signal(signal.SIGINT)
        return 0

    calls, game = [], {"is_terminal": lambda s: len(s.moves) == 41, "returns": lambda _: [0, 0]}
    with (
        pytest.warns(UserWarning, match=r"may take hours .* about 1e\+12"),
        pytest.raises(Interrupted) as stopped,
    ):
        solve(bluff(current_player=stop, **game), quick(evaluations=0))
    assert stopped.value.result.iterations == 0


def test_the_limit_on_histories_is_exact():
    assert solve("kuhn_poker", quick(max_histories=58)).nash_conv > 0
    with pytest.warns(UserWarning, match=r"kuhn_poker has more than max_histories \(57\)"):
        assert math.isnan(solve("kuhn_poker", quick(max_histories=57)).nash_conv)


def test_a_game_without_perfect_recall_gets_no_nash_conv():
    with pytest.warns(UserWarning, match="player 0 forgets"):
        assert math.isnan(solve(bluff(current_player=lambda _: 0), quick()).nash_conv)


@pytest.mark.parametrize(
    ("game", "message"),
    [
        ("kuhn", "OpenSpiel has no game 'kuhn'. Try kuhn_poker"),
        ("", "OpenSpiel has no game ''"),
        ("kuhn_poker(cards=3)", "cannot load .* Unknown parameter 'cards'"),
        ("kuhn_poker(", "cannot load .* closing bracket"),
        ("goofspiel", r"simultaneous moves. turn_based_simultaneous_game\(game=goofspiel\(\)\)"),
        ("goofspiel(num_cards=4,imp_info=True)", r"\(game=goofspiel\(imp_info=True,num_cards=4\)\) plays"),
        ("tic_tac_toe", "no information-state tensor"),
        ("mfg_crowd_modelling", "mean-field"),
        (None, "game must have the methods of fastrl.agents.cfr.Game, but NoneType lacks num_players"),
        (EXAMPLE["Bluff"], "game must be an instance, got the class Bluff"),
        (bluff(returns=None), r"new_initial_state\(\) must have .* lacks returns"),
        (bluff(returns=lambda _: [1]), r"returns\(\) must give 2 finite numbers, got \[1\]"),
        (bluff(returns=lambda _: [math.nan, 0]), r"returns\(\) must give 2 finite numbers, got \[nan, 0\]"),
        (bluff(information_state_tensor=lambda *_: "ab"), "tensor.* must give 2 finite numbers, got 'ab'"),
        (bluff(legal_actions=lambda _: []), r"legal_actions\(\) must give .* from 0 to 1.* got \[\]"),
        (bluff(legal_actions=lambda _: [0, 2]), r"legal_actions\(\) must give .* got \[0, 2\]"),
        (bluff(legal_actions=lambda _: [-1]), r"legal_actions\(\) must give .* got \[-1\]"),
        (bluff(legal_actions=lambda _: [True, True]), r"legal_actions\(\) must give"),
        (bluff(chance_outcomes=lambda _: [(0, 0.5)]), r"sum to 1, got \[\(0, 0.5\)\]"),
        (bluff(chance_outcomes=lambda _: [(0, 2), (1, -1)]), r"chance_outcomes\(\) must give"),
        (bluff(chance_outcomes=lambda _: [("K", 1)]), r"chance_outcomes\(\) must give"),
        (bluff(chance_outcomes=lambda _: []), r"chance_outcomes\(\) must give"),
        (bluff(current_player=lambda _: 2), r"current_player\(\) must be"),
        (bluff(is_terminal=lambda _: False, current_player=lambda _: 0), "must end within 1,000 moves"),
    ],
)
def test_an_unsuitable_game_is_refused_before_anything_is_written(game, message, tmp_path, capfd):
    with pytest.raises((TypeError, ValueError), match=message):
        solve(game, quick(), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"iterations": 0}, ValueError, "iterations must be"),
        ({"traversals": 1.5}, TypeError, "traversals must be an integer"),
        ({"memory_mb": 1e-6}, ValueError, "memory_mb must be at least"),
        ({"memory_mb": 1e300}, MemoryError, "memory_mb 1e.300 needs"),
        ({"hidden": (10**7, 10**7)}, MemoryError, "hidden .* needs"),
        ({"learning_rate": 1e30}, FloatingPointError, "Lower learning_rate"),
    ],
)
def test_unusable_settings_are_named(settings, error, message):
    with pytest.raises(error, match=message):
        solve("kuhn_poker", quick(**settings))


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="settings must be CFRSettings"):
        solve("kuhn_poker", asdict(quick()))
    with pytest.raises(TypeError, match="on_progress must be a function"):
        solve("kuhn_poker", on_progress=3)
    with pytest.raises(ValueError, match="resume needs out"):
        solve("kuhn_poker", resume=True)


def test_a_users_game_needs_no_extra_and_no_torch_and_the_command_starts_light(tmp_path):
    code = f"""
import sys
sys.path.append({str(EXAMPLES)!r})
import fastrl.cli.cfr
assert not {{"torch", "numba", "pyspiel"}} & set(sys.modules)
sys.modules.update(pyspiel=None, open_spiel=None, matplotlib=None, torch=None, numba=None)
for game in ("own_game:Bluff", "kuhn_poker"):
    try:
        fastrl.cli.main(["cfr", game, "--iterations", "1"])
    except SystemExit as ending:
        print("status", ending.code)
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.endswith("status 0\nstatus 2\n"), result.stderr
    assert "Warning: NashConv is left out: it needs pyspiel: run pip install '.[games]'" in result.stderr
    assert "Error: Loading a game by name needs pyspiel: run pip install '.[games]'" in result.stderr
