"""Which learner a run takes, and what it then leaves unloaded."""

import json
import subprocess
import sys

import pytest
from gymnasium import spaces

from fastrl.agents import A2CSettings, DQNSettings, PPOSettings
from fastrl.agents._architecture import Architecture
from fastrl.agents._choice import picks_native
from fastrl.agents._spaces import Actions, Observations

WIDE = (1024, 1024)


@pytest.mark.parametrize(
    ("settings", "cores", "asked", "native"),
    [
        (DQNSettings(), 64, "", True),
        (DQNSettings(learner="torch"), 1, "", False),
        (DQNSettings(architecture="cnn"), 1, "", False),
        (DQNSettings(device="cuda"), 1, "", False),
        (A2CSettings.preset("rwa"), 64, "", True),
        (PPOSettings(hidden=(256, 256)), 64, "", True),
        (DQNSettings(hidden=WIDE, batch_size=32), 2, "", True),
        (DQNSettings(hidden=WIDE, batch_size=256), 2, "", False),
        (DQNSettings(hidden=WIDE, batch_size=32), 16, "4,2", False),
        (DQNSettings(hidden=WIDE, batch_size=256), 16, "1", True),
        (DQNSettings(hidden=WIDE, batch_size=256, threads=1), 16, "", True),
        (DQNSettings(hidden=WIDE, batch_size=256, learner="native"), 16, "", True),
    ],
)
def test_auto_weighs_the_network_the_batch_and_the_threads(settings, cores, asked, native, monkeypatch):
    monkeypatch.setattr("fastrl.agents._choice.usable_cores", lambda: cores)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    layouts = Observations.of(spaces.Box(0, 1, (4, 4))), Actions.of(spaces.Discrete(4))
    assert picks_native(settings, Architecture.of(settings, *layouts, custom=False)) == native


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
