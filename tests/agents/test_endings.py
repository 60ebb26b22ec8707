"""However a run ends it saves, nothing better is overwritten, and nothing optional ends it."""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from fastrl.agents import Interrupted, Policy, train
from tests.agents.envs import Bandit, Chain, Endless
from tests.agents.files import STATE, counters_in, metrics_in
from tests.agents.helpers import ALGORITHMS, quick

no_plots = pytest.mark.usefixtures("no_plots")


class Eventful(Endless):
    def __init__(self, event=None, step=72, map=None):
        super().__init__(terminates=True)
        self.event, self.left = event, step

    def step(self, action):
        self.left -= 1
        if self.left == -1 and self.event == "fail":
            raise OSError("The simulator is gone.")
        if self.left == 0 and self.event in ("SIGTERM", "SIGHUP"):
            signal.raise_signal(getattr(signal, self.event))
        return super().step(action)


gym.register("Eventful-v0", Eventful)
EVENTFUL = "tests.agents.test_endings:Eventful-v0 --num-envs 1 --steps 144 --evaluations 0"


@no_plots
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("event", "error"), [("SIGTERM", Interrupted), ("SIGHUP", SystemExit), ("fail", OSError)]
)
def test_a_signal_or_a_failure_saves_the_run(algorithm, event, error, tmp_path):
    with pytest.raises(error):
        train(Eventful(event), quick(algorithm), out=tmp_path)
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert counters_in(tmp_path)["run.steps"] == int(metrics_in(tmp_path)[-1]["steps"]) == 72
    assert Policy.load(tmp_path).act([1]) in (0, 1)
    assert train(Eventful(), quick(algorithm), out=tmp_path, resume=True).steps == 200


@no_plots
def test_a_failing_callback_saves_the_run(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(Chain(), quick("a2c"), out=tmp_path, on_progress=lambda row: 1 / (row["steps"] - 80))
    assert counters_in(tmp_path)["run.steps"] == 80


@no_plots
def test_the_command_tells_a_signal_and_a_failure_from_a_mistake(fastrl_train):
    status, out, _ = fastrl_train(f"dqn {EVENTFUL} --env-arg event=SIGTERM --json")
    assert (status, json.loads(out)["interrupted"], json.loads(out)["steps"]) == (143, True, 72)
    status, _, err = fastrl_train(f"dqn {EVENTFUL} --env-arg event=fail")
    assert status == 1
    assert "Traceback" in err
    assert "The simulator is gone." in err


def test_a_run_outlasts_the_reader_of_its_progress(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [
        "-m",
        "fastrl",
        "train",
        "a2c",
        "CartPole-v1",
        "--steps",
        "600",
        "--evaluations",
        "2",
        "--json",
        "--out",
        "run",
    ]
    done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, stdout=subprocess.PIPE, stderr=writer)
    os.close(writer)
    assert (done.returncode, json.loads(done.stdout)["interrupted"]) == (0, False)


@no_plots
@pytest.mark.parametrize("evaluations", [0, 2])
def test_an_old_checkpoint_does_not_overwrite_a_better_policy(evaluations, tmp_path):
    def env():
        return Bandit(spaces.Discrete(8), spaces.Discrete(8), lambda obs, action: float(obs == action))

    first = quick("ppo", steps=8, evaluations=evaluations)
    train(env(), first, out=tmp_path)
    longer = train(env(), replace(first, steps=1024, checkpoint_every=0), out=tmp_path, resume=True)
    better = (tmp_path / "policy.safetensors").read_bytes()
    for _ in range(2):
        assert train(env(), first, out=tmp_path, resume=True).eval_return == longer.eval_return > 0.5
        assert (tmp_path / "policy.safetensors").read_bytes() == better


@no_plots
def test_a_large_argument_is_known_by_its_hash(tmp_path):
    grid, settings = np.zeros((300, 300), bool), quick("a2c", steps=8)
    for resume in (False, True):
        train("Eventful-v0", settings, env_kwargs={"map": grid}, out=tmp_path, resume=resume)
    assert (tmp_path / STATE).stat().st_size < 20_000
    grid[150, 150] = True
    with pytest.raises(ValueError, match="that run has env_kwargs"):
        train("Eventful-v0", settings, env_kwargs={"map": grid}, out=tmp_path, resume=True)


@no_plots
def test_a_run_that_saved_nothing_does_not_block_its_folder(tmp_path):
    train(Chain(), quick("ppo"), out=tmp_path / "first")
    (tmp_path / "ours").mkdir()
    shutil.copy(tmp_path / "first" / "settings.json", tmp_path / "ours")
    assert train(Chain(), quick("ppo"), out=tmp_path / "ours").steps == 200
    (tmp_path / "settings.json").write_text('{"editor": "vi"}')
    with pytest.raises(FileExistsError, match=r"has a settings\.json"):
        train(Chain(), quick("ppo"), out=tmp_path)


def _try_the_folder(out):
    try:
        train(Chain(), quick("a2c", steps=8), out=out, resume=True)
    except FileExistsError as error:
        return "going on" in str(error)
    return False


@no_plots
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_lock_holds_against_any_process_and_is_not_inherited(tmp_path):
    pools, refused = [], []

    def start_a_pool(_):
        pools.append(multiprocessing.get_context("fork").Pool(1))
        refused.extend([_try_the_folder(tmp_path), pools[0].apply(_try_the_folder, [tmp_path])])

    try:
        train(Chain(), quick("a2c", steps=8), out=tmp_path, on_progress=start_a_pool)
        assert refused == [True, True]
        assert not _try_the_folder(tmp_path)
    finally:
        pools[0].terminate()


def test_a_long_run_reports_at_a_bounded_interval():
    def stop(row):
        raise SystemExit(row["steps"])

    with pytest.raises(SystemExit) as ending:
        train("CartPole-v1", quick("a2c", steps=500_000_000, num_envs=64), on_progress=stop)
    assert ending.value.code < 26_000


@no_plots
def test_checkpoints_of_a_large_buffer_are_spaced_out(tmp_path, monkeypatch):
    """By a clock on which each file takes a second and each step a tenth, a checkpoint follows 200 steps."""
    now, saves, rename = [0.0], [], os.replace

    def slow_rename(source, target):
        now[0] += 1
        saves.append(Path(target).name)
        rename(source, target)

    def pay(*_):
        now[0] += 0.1
        return 0.0

    monkeypatch.setattr(os, "replace", slow_rename)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    env = Bandit(spaces.Box(0, 1, (100_000,)), spaces.Discrete(2), pay)
    settings = quick("dqn", steps=500, learning_starts=500, buffer_size=2, hidden=(), checkpoint_every=0.25)
    train(env, settings, out=tmp_path)
    assert saves.count("state.safetensors") == 6  # two while it is small, three spaced out, and the last


def test_tensorboard_has_each_step_once_after_a_kill(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(Chain(), quick("a2c", steps=8), out=tmp_path)
    train(Chain(), quick("a2c", steps=24, checkpoint_every=0), out=tmp_path, resume=True)
    train(Chain(), quick("a2c", steps=32), out=tmp_path, resume=True)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tensors("entropy")
    assert [event.step for event in events] == [8, 16, 24, 32]


@pytest.mark.parametrize("obstacle", ["tensorboard", "learning_curve.png"])
def test_an_optional_file_that_cannot_be_written_does_not_end_the_run(obstacle, tmp_path):
    def block(_):
        (tmp_path / obstacle).mkdir(exist_ok=True)

    if obstacle == "tensorboard":
        (tmp_path / obstacle).touch()
    with pytest.warns(UserWarning, match="left out"):
        result = train(Chain(), quick("a2c"), out=tmp_path, on_progress=block if "." in obstacle else None)
    assert result.steps == 200


@pytest.mark.filterwarnings("ignore:TensorBoard")
def test_a_folder_whose_name_is_not_utf_8_works(tmp_path):
    out = tmp_path / os.fsdecode(b"caf\xe9")
    for steps in (8, 16):
        assert train(Chain(), quick("a2c", steps=steps), out=out, resume=steps > 8).steps == steps
    assert Policy.load(out).act([0], [0, 1, 0]) == 1
