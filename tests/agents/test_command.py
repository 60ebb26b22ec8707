"""`fastrl train`."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fastrl.agents import Policy


@pytest.mark.usefixtures("no_plots")
def test_json_is_alone_on_standard_output(fastrl_train):
    arguments = "a2c tests.agents.envs:Endless-v0 --steps 40 --num-envs 1 --learner torch --json"
    status, out, err = fastrl_train(f"{arguments} --env-arg reward=2.5 --env-arg chatty=True --out here")
    result = json.loads(out)
    assert (status, result["steps"], result["eval_return"], result["out"]) == (0, 40, 12.5, "here")
    assert result["seconds"] > 0
    assert "Hello from the environment" in err
    assert "40/40" in err


@pytest.mark.usefixtures("no_plots")
def test_options_override_the_preset_and_no_run_overwrites_another(fastrl_train):
    arguments = "dqn CartPole-v1 --preset original --steps 140 --hidden 8,4 --no-double --evaluations 1"
    for number in (1, 2):
        status, out, _ = fastrl_train(f"{arguments} --seed {number}")
        assert status == 0
        assert f"are in runs/dqn-CartPole-v1-{number}\n" in out
    settings = json.loads(Path("runs/dqn-CartPole-v1-1/settings.json").read_text())["settings"]
    assert [settings[name] for name in ("seed", "gamma", "hidden", "double")] == [1, 0.95, [8, 4], False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dqn CartPol-v1", "Did you mean: `CartPole`"),
        ("dqn nowhere:Env-v0", "No module named 'nowhere'"),
        ("dqn a:b:c", "Cannot make the environment 'a:b:c'"),
        ("a2c [red]Nope", "Cannot make the environment '[red]Nope'"),
        ("a2c Pendulum-v1 --env-arg backend=thread --env-arg colour=1", "keyword argument 'colour'"),
        ("dqn Pendulum-v1", "DQN needs Discrete actions"),
        ("dqn CartPole-v1 --steps -5", "steps must be at least 1, got -5"),
        ("dqn CartPole-v1 --buffer-size 10000000000000", "GB"),
        ("ppo CartPole-v1 --hidden wide", "hidden must be layer widths such as 64,64"),
        ("ppo CartPole-v1 --preset original", "preset must be one of 'default', 'sb3'"),
        ("ppo CartPole-v1 --learner abacus", "learner must be one of 'auto', 'torch'"),
        ("ppo CartPole-v1 --env-arg g", "--env-arg must look like NAME=VALUE"),
        ("ppo CartPole-v1 --out /dev/null", "out must be a folder"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(fastrl_train, arguments, message):
    status, out, err = fastrl_train(arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("Error: ")
    assert message in err
    assert os.listdir() == []


@pytest.mark.usefixtures("no_plots")
def test_divergence_gives_a_message_and_status_1(fastrl_train):
    status, _, err = fastrl_train("a2c CartPole-v1 --num-envs 1 --learning-rate 1e30")
    assert status == 1
    assert err.splitlines()[-1].startswith("Error: Training stopped because")


def test_help_lists_settings_with_their_defaults(fastrl_train):
    status, out, _ = fastrl_train("ppo --help")
    assert status == 0
    assert "Passes over each rollout. [default: 10]" in " ".join(out.split())


def test_ctrl_c_saves_and_exits_without_a_traceback(tmp_path):
    arguments = "-m fastrl train dqn CartPole-v1 --steps 10000000 --evaluations 10000 --json --out run"
    with subprocess.Popen(
        [sys.executable, *arguments.split()],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs inherit "ignore"
    ) as process:
        try:
            next(line for line in process.stderr if "steps: return" in line)
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
    result = json.loads(out)
    assert (process.returncode, result["interrupted"], result["eval_return"]) == (130, True, None)
    assert "Traceback" not in err
    assert Policy.load(tmp_path / "run").act([0, 0, 0, 0]) in (0, 1)
    assert (tmp_path / "run" / "learning_curve.png").exists()
