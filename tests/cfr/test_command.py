"""`fastrl cfr`."""

import json
import sys
from pathlib import Path

import pytest

from fastrl.agents.cfr import Match
from fastrl.cli import main
from tests.cfr.games import EXAMPLES
from tests.cfr.interrupts import ctrl_c_at_poll

QUICK = "--traversals 10 --updates 2 --policy-updates 2 --hidden 4"


@pytest.fixture
def fastrl_cfr(tmp_path, monkeypatch, capfd):
    """Runs the command in an empty folder, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(EXAMPLES)])

    def run(arguments):
        with pytest.raises(SystemExit) as ending:
            main(["cfr", *arguments.split()])
        return ending.value.code, *capfd.readouterr()

    return run


def test_json_is_one_object_and_progress_goes_elsewhere(fastrl_cfr):
    status, output, errors = fastrl_cfr(f"kuhn_poker --iterations 2 --seed 5 --json {QUICK}")
    result = json.loads(output)
    assert (status, result["iterations"], result["seed"], result["out"]) == (0, 2, 5, "runs/cfr-kuhn_poker-1")
    assert result["seconds"] > 0
    assert f"NashConv {result['nash_conv']:.4f}" in errors
    names = {
        "checkpoint",
        "metrics.csv",
        "nash_conv.png",
        "policy.safetensors",
        "settings.json",
        "tensorboard",
    }
    assert {path.name for path in Path(result["out"]).iterdir()} == names


@pytest.mark.usefixtures("no_plots")
def test_ctrl_c_saves_and_resume_keeps_the_options(fastrl_cfr):
    with ctrl_c_at_poll(1):
        status, output, _ = fastrl_cfr(f"own_game:Bluff --iterations 3 --json {QUICK}")
    result = json.loads(output)
    assert (status, result["iterations"], result["interrupted"], result["nash_conv"]) == (130, 0, True, None)
    status, output, _ = fastrl_cfr("own_game:Bluff --resume")
    assert status == 0
    assert output.startswith("Ran 3 iterations")
    assert "nash_conv: " in output


@pytest.mark.usefixtures("no_plots")
def test_resume_finds_the_latest_run_of_the_same_game(fastrl_cfr):
    for game in ("kuhn_poker", "kuhn_poker(players=3)"):
        fastrl_cfr(f"{game} --iterations 1 --evaluations 0 {QUICK}")
    for game, number in (("kuhn_poker", 1), ("kuhn_poker(players=3)", 2), ("kuhn_poker(players=2)", 1)):
        status, output, _ = fastrl_cfr(f"{game} --resume --json")
        assert (status, json.loads(output)["out"]) == (0, f"runs/cfr-kuhn_poker-{number}")
    status, _, errors = fastrl_cfr("kuhn_poker(players=4) --resume")
    assert status == 2
    assert "there is no runs/cfr-kuhn_poker-N that fits" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("poker", "OpenSpiel has no game 'poker'"),
        ("kuhn_poker(players=1)", "OpenSpiel cannot load the game"),
        ("matrix_rps", "simultaneous moves"),
        ("chess", "no information-state tensor"),
        ("own_game:Poker", "Cannot load the game 'own_game:Poker'"),
        ("absent_module:Game", "No module named 'absent_module'"),
        ("own_game:Hand", "Hand lacks num_players"),
        ("kuhn_poker --traversals 0", "traversals must be"),
        ("kuhn_poker --resume", "Cannot resume"),
        ("kuhn_poker --out /dev/null", "out must be a folder"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(fastrl_cfr, arguments, message):
    status, output, errors = fastrl_cfr(arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert list(Path().iterdir()) == []


def test_divergence_gives_status_1(fastrl_cfr):
    status, _, errors = fastrl_cfr(f"kuhn_poker --learning-rate 1e30 {QUICK}")
    assert status == 1
    assert errors.endswith("Lower learning_rate.\n")


@pytest.mark.usefixtures("no_plots")
def test_a_game_too_large_for_nash_conv_reports_matches(fastrl_cfr):
    options = f"--iterations 3 --max-histories 9 --match-games 400 {QUICK}"
    status, output, errors = fastrl_cfr(f"kuhn_poker --json {options}")
    result = json.loads(output)
    assert (status, result["nash_conv"], result["earlier_iteration"]) == (0, None, 1)
    uniform, earlier = (Match(**result[name]) for name in ("vs_uniform", "vs_earlier"))
    assert f"iteration      3: vs_uniform {uniform}, vs_earlier {earlier}\n" in errors
    _, output, _ = fastrl_cfr("kuhn_poker --resume")
    assert f"vs_uniform: {uniform} a game (95%), in 400 games against uniform play\n" in output
    assert f"vs_earlier: {earlier} a game (95%), in 400 games against its policy of iteration 1\n" in output
