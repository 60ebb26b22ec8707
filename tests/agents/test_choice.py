"""Which learner a run takes, and what it then leaves unloaded."""

import json
import subprocess
import sys

import pytest

from fastrl.agents import A2CSettings, DQNSettings, PPOSettings, train


@pytest.mark.parametrize(
    ("kind", "changes", "learner"),
    [
        (DQNSettings, {}, "native"),
        (DQNSettings, {"learner": "torch"}, "torch"),
        (A2CSettings, {"hidden": (512, 512), "init": "uniform"}, "native"),
        (DQNSettings, {"hidden": (990, 990), "threads": 2}, "native"),
        (DQNSettings, {"hidden": (1024, 1024), "threads": 1}, "torch"),
        (DQNSettings, {"hidden": (1024, 1024), "learner": "native"}, "native"),
        (PPOSettings, {"hidden": (720, 720), "init": "uniform"}, "torch"),
    ],
)
def test_auto_goes_by_the_number_of_weights_alone(kind, changes, learner):
    settings = kind(steps=1, num_envs=1, evaluations=0, eval_max_steps=1, **changes)
    assert train("CartPole-v1", settings).learner == learner


PROGRAM = """
import contextlib, sys
from fastrl.agents import Policy
from fastrl.cli import main

for command in (
    "dqn CartPole-v1 --out dqn --steps 1100 --prioritized",
    "dqn CartPole-v1 --out dqn --steps 1400 --resume",
    "ppo Pendulum-v1 --out ppo --steps 200",
    "a2c CartPole-v1 --out a2c --steps 300",
):
    with contextlib.suppress(SystemExit):
        main(["train", *command.split(), "--evaluations", "1", "--eval-max-steps", "9", "--json"])
Policy.load("dqn").act([0, 0, 0, 0])
print(sorted({"torch", "numba"} & set(sys.modules)))
"""


def test_a_native_run_says_so_and_imports_neither_torch_nor_numba(tmp_path):
    run = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    *results, loaded = run.stdout.splitlines()
    assert [json.loads(line)["learner"] for line in results] == ["native"] * 4, run.stderr
    assert loaded == "[]"
    assert json.loads((tmp_path / "ppo" / "settings.json").read_text())["learner"] == "native"
    assert any((tmp_path / "ppo" / "tensorboard").iterdir())
