"""Checkpoints of a run, and going on from them."""

import json
import math
import os
import shutil
import signal
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_equal
from safetensors.numpy import load_file
from torch import nn

from fastrl.agents import Interrupted, Policy, train
from tests.agents.envs import Bandit, Chain, Endless
from tests.agents.files import STATE, counters_in, metrics_in, rewrite
from tests.agents.helpers import quick
from tests.released import RELEASED

DATA = RELEASED / "checkpoints"

pytestmark = pytest.mark.usefixtures("no_plots")


class Killed(BaseException):
    """Ends a run with no chance to save."""


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def kill():
    raise Killed


def at(steps, event):
    return lambda row: event() if row["steps"] == steps else None


def steps_in_csv(out):
    return [int(row["steps"]) for row in metrics_in(out)]


def outcome(out):
    """The arrays of the checkpoint, the best policy, and the metrics but for their timing."""
    metrics = [row | {"seconds": ""} for row in metrics_in(out)]
    return load_file(out / STATE), (out / "policy.safetensors").read_bytes(), metrics


def dropout_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(1, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))


def steering():
    return Bandit(spaces.Discrete(1), spaces.Box(-1, 1, (2,)), lambda _, action: float(action.sum()))


@pytest.mark.parametrize(
    ("env", "settings", "network"),
    [
        (Chain, quick("dqn", prioritized=True, n_step=2, frame_stack=2, buffer_size=50), lambda: None),
        (Chain, quick("dqn"), dropout_network),
        (steering, quick("ppo", rollout_steps=32, batch_size=16, epochs=2), lambda: None),
        (steering, quick("ppo", rollout_steps=32, batch_size=16, epochs=2, learner="torch"), lambda: None),
        (Chain, quick("a2c"), lambda: None),
    ],
)
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(env, settings, network, tmp_path):
    """These environments have no chance in them, and step 64 ends an episode."""
    settings = replace(settings, steps=128, evaluations=4, eval_episodes=1)
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(env(), settings, network=network(), out=whole)
    with pytest.raises(Interrupted):
        train(env(), settings, network=network(), out=broken, on_progress=at(64, ctrl_c))
    assert train(env(), settings, network=network(), out=broken, resume=True).steps == 128
    assert_equal(outcome(broken), outcome(whole))


@pytest.mark.parametrize(("env", "algorithm"), [(Chain, "dqn"), (steering, "a2c")])
def test_either_learner_resumes_the_others_run(env, algorithm, tmp_path):
    states = []
    for steps, learner in ((48, "native"), (48, "torch"), (48, "native"), (64, "torch"), (80, "native")):
        result = train(
            env(), quick(algorithm, steps=steps, learner=learner), out=tmp_path, resume=bool(states)
        )
        assert (result.steps, result.learner) == (steps, learner)
        assert json.loads((tmp_path / "settings.json").read_text())["learner"] == learner
        states.append(outcome(tmp_path))
    assert_equal(states[2], states[0])


@pytest.mark.parametrize("algorithm", ["dqn", "a2c"])
def test_a_run_that_diverges_keeps_its_last_good_checkpoint(algorithm, tmp_path):
    env = Bandit(spaces.Discrete(1), spaces.Discrete(2), lambda *_: 1e30 if len(env.actions) > 48 else 1.0)
    changes = {"scale_rewards": False} if algorithm == "a2c" else {}
    with pytest.raises(FloatingPointError, match="no longer finite"):
        train(env, quick(algorithm, checkpoint_every=1e-9, learner="native", **changes), out=tmp_path)
    assert counters_in(tmp_path)["run.steps"] >= 48
    assert all(np.isfinite(array).all() for array in load_file(tmp_path / STATE).values())


def test_ctrl_c_gives_up_a_long_native_update_and_saves(tmp_path):
    """The update after step 36 would take half a minute."""
    timer = threading.Timer(0.3, ctrl_c)

    def pay(*_):
        if len(env.actions) == 36:
            timer.start()
        return 1.0

    env = Bandit(spaces.Discrete(1), spaces.Discrete(2), pay)
    try:
        with pytest.raises(Interrupted):
            train(env, quick("dqn", hidden=(1024, 1024), batch_size=200_000, learner="native"), out=tmp_path)
    finally:
        timer.cancel()
    counters = counters_in(tmp_path)
    assert (counters["run.steps"], counters["learner.adam.updates"]) == (36, 0)


def test_a_killed_run_goes_on_from_its_last_checkpoint(tmp_path):
    settings = quick("a2c", steps=48, evaluations=2, checkpoint_every=1e-9)
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(Chain(), settings, out=whole)
    with pytest.raises(Killed):
        train(Chain(), settings, out=broken, on_progress=at(32, kill))
    assert (counters_in(broken)["run.steps"], steps_in_csv(broken)[-1]) == (24, 32)
    train(Chain(), settings, out=broken, resume=True)
    assert_equal(outcome(broken), outcome(whole))


@pytest.mark.parametrize("renames", [0, 1])
def test_a_run_killed_while_saving_keeps_its_earlier_checkpoint(renames, tmp_path, monkeypatch):
    train(Chain(), quick("dqn", steps=8), out=tmp_path)
    rename, allowed = os.replace, iter(range(renames))

    def dying(source, target):
        if Path(target).parent.name == "checkpoint" and next(allowed, None) is None:
            shutil.copy(source, Path(source).with_name(".left.partial"))
            raise Killed
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr("os.replace", dying)
        with pytest.raises(Killed):
            train(Chain(), quick("dqn", steps=12), out=tmp_path, resume=True)
    assert counters_in(tmp_path)["run.steps"] == 8
    train(Chain(), quick("dqn", steps=10), out=tmp_path, resume=True)
    assert steps_in_csv(tmp_path) == list(range(1, 11))
    assert len(list((tmp_path / "checkpoint").iterdir())) == 2


def test_an_evaluation_cut_short_is_made_up_for(tmp_path):
    settings = quick("a2c", steps=16, evaluations=1)
    eval_env = Bandit(spaces.Discrete(1), spaces.Box(-1, 1, (2,)), lambda *_: ctrl_c() or 0.0)
    with pytest.raises(Interrupted) as caught:
        train(steering(), settings, eval_env=eval_env, out=tmp_path)
    assert math.isnan(caught.value.result.metrics[-1]["eval_return"])
    result = train(steering(), settings, out=tmp_path, resume=True)
    assert steps_in_csv(tmp_path) == [8, 16]
    assert np.isfinite([result.metrics[-1]["eval_return"], result.metrics[-1]["entropy"]]).all()


def test_the_best_policy_outlives_a_worse_continuation(tmp_path):
    def paying(reward):
        return Bandit(spaces.Discrete(1), spaces.Discrete(2), lambda *_: reward)

    train(paying(1.0), quick("a2c", steps=16, evaluations=1), out=tmp_path)
    best = (tmp_path / "policy.safetensors").read_bytes()
    (tmp_path / "policy.safetensors").unlink()
    train(paying(-1.0), quick("a2c", steps=32, evaluations=1), out=tmp_path, resume=True)
    assert (tmp_path / "policy.safetensors").read_bytes() == best


@pytest.mark.parametrize("options", [{"steps": 16}, {"steps": 32, "evaluations": 2, "stop_return": 2}])
def test_a_finished_run_is_reported_again_without_training(options, tmp_path):
    results = [train(Chain(), quick("a2c", **options), out=tmp_path, resume=again) for again in (False, True)]
    assert [(result.steps, result.eval_return) for result in results] == [(16, 2)] * 2
    assert steps_in_csv(tmp_path) == [8, 16]


def test_checkpoints_can_be_turned_off(tmp_path):
    train(Chain(), quick("a2c", steps=8, checkpoint_every=0), out=tmp_path)
    assert not (tmp_path / "checkpoint").exists()


def test_another_network_or_no_folder_is_refused(tmp_path):
    settings = quick("dqn", steps=4)
    train(Chain(), settings, out=tmp_path)
    with pytest.raises(ValueError, match=r"that run has network 'built-in', not \{'weight': \[3, 1\]"):
        train(Chain(), settings, network=nn.Linear(1, 3), out=tmp_path, resume=True)
    with pytest.raises(ValueError, match="that run has env 'Chain', not 'Endless'"):
        train(Endless(), settings, out=tmp_path, resume=True)
    with pytest.raises(ValueError, match="resume needs out"):
        train(Chain(), settings, resume=True)


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_a_version_1_checkpoint_resumes(algorithm, fastrl_train):
    shutil.copytree(DATA / algorithm, "run/checkpoint")
    status, out, _ = fastrl_train(f"{algorithm} CartPole-v1 --resume --out run --steps 32 --json")
    assert (status, json.loads(out)["steps"]) == (0, 32)
    assert steps_in_csv(Path("run"))[-1] == 32
    assert steps_in_csv(Path("run"))[0] < 16
    assert Policy.load("run").act(np.zeros((2, 4) if algorithm == "dqn" else 4)) in (0, 1)


def test_the_command_finds_the_latest_run_and_keeps_its_options(fastrl_train):
    command = "dqn tests.agents.envs:Endless-v0 --json"
    fastrl_train(f"{command} --steps 5 --preset sb3 --hidden 4 --env-arg reward=2 --evaluations 0")
    for more in ("--steps 8", "--steps 10 --preset sb3 --hidden 4"):
        status, out, _ = fastrl_train(f"{command} --resume {more}")
    result = json.loads(out)
    assert (status, result["steps"], result["eval_return"]) == (0, 10, 10)
    assert steps_in_csv(Path(result["out"])) == list(range(1, 11))


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 3] ^= 1
    path.write_bytes(data)


def newer(path):
    rewrite(path, version=99)


def cut(path):
    path.write_bytes(path.read_bytes()[:-30])


@pytest.mark.parametrize(
    ("arguments", "file", "damage", "message"),
    [
        ("dqn CartPole-v1 --out run --gamma 0.5 --seed 4", None, None, "seed 0, not 4; gamma 0.99, not 0.5"),
        ("dqn CartPole-v1 --out run --steps 3", None, None, "steps must be at least the 16"),
        ("dqn CartPole-v1 --out run --env-arg max_episode_steps=9", None, None, "has env_kwargs {}, not"),
        ("dqn Acrobot-v1 --out run", None, None, "has env 'CartPole-v1', not 'Acrobot-v1'"),
        ("a2c CartPole-v1 --out run", None, None, "has algorithm 'dqn', not 'a2c'"),
        ("dqn CartPole-v1", None, None, "Name the run with --out"),
        ("dqn CartPole-v1 --out nowhere", None, None, f"no checkpoint at 'nowhere/{STATE}'"),
        ("dqn CartPole-v1 --out run", "state*", flip_a_byte, f"'run/{STATE}' is "),
        ("dqn CartPole-v1 --out run", "state*", cut, f"'run/{STATE}' is not a fastrl checkpoint"),
        ("dqn CartPole-v1 --out run", "state*", newer, "checkpoint format version 99"),
        ("dqn CartPole-v1 --out run", "buffer*", cut, ".npz' cannot be loaded"),
        ("dqn CartPole-v1 --out run", "buffer*", Path.unlink, "the checkpoint lacks 'run/checkpoint/buffer-"),
    ],
)
def test_what_cannot_resume_gives_one_message_and_changes_nothing(
    arguments, file, damage, message, fastrl_train
):
    folder = shutil.copytree(DATA / "dqn", Path("run/checkpoint"))
    if damage:
        damage(next(folder.glob(file)))
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    status, out, err = fastrl_train(f"{arguments} --resume")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before
