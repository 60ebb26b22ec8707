"""`train_seeds` and `fastrl train --seeds`."""

import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pytest
from scipy import stats
from torch import nn

from fastrl.agents import Interrupted, PPOSettings, train
from fastrl.experiments import compare, train_seeds
from tests.agents.helpers import quick
from tests.experiments.envs import Dice, Doubled
from tests.network import loopback_only
from tests.parallel.jobs import until
from tests.parallel.test_ray import needs_ray

SETTINGS = quick("ppo", steps=256, evaluations=2, eval_episodes=2)
TINY = "--steps 16 --num-envs 1 --evaluations 1 --eval-episodes 1"


def outcome(result):
    rows = [{name: value for name, value in row.items() if name != "seconds"} for row in result.metrics]
    return result.eval_return, result.steps, result.learner, repr(rows)


def files(folder):
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()
    }


def first_seed_of(run_seed):
    """What the training environment of that run is first reset with."""

    class Noting(Dice):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    seeds = []
    train(Noting(), quick("a2c", seed=run_seed, steps=1), eval_env=Dice())
    return seeds[0]


@pytest.mark.parametrize(("backend", "workers"), [("process", 2), ("thread", 1), ("thread", 3)])
def test_each_seed_is_the_run_that_train_gives(backend, workers):
    runs = train_seeds("CartPole-v1", SETTINGS, [7, 0, 3, 9, 4], workers=workers, backend=backend)
    alone = [train("CartPole-v1", replace(SETTINGS, seed=seed)) for seed in runs.seeds]
    assert (runs.seeds, runs.failures) == ([7, 0, 3, 9, 4], {})
    assert list(map(outcome, runs.results)) == list(map(outcome, alone))
    assert runs.iqm == pytest.approx(stats.trim_mean([each.eval_return for each in alone], 0.25))
    assert runs.ci95[0] < runs.iqm < runs.ci95[1]


def test_objects_are_copied_for_each_seed():
    env, network, settings = Doubled(Dice()), nn.Linear(1, 2), quick("dqn", steps=64, seed=5)
    before = network.weight.tolist()
    runs = train_seeds(env, settings, 2, workers=1, network=network)
    assert (runs.seeds, network.weight.tolist()) == ([5, 6], before)
    assert outcome(runs.results[1]) == outcome(train(env, replace(settings, seed=6), network=network))
    with pytest.raises(ValueError, match="backend must not be 'thread' beside network"):
        train_seeds(env, settings, 2, backend="thread", network=network)


@pytest.mark.usefixtures("no_plots")
def test_resuming_completes_only_what_is_missing(tmp_path):
    def run(seeds, settings=SETTINGS, env="CartPole-v1", **options):
        return train_seeds(env, settings, seeds, backend="thread", out=tmp_path, **options)

    first = run(3)
    assert first.results[1].out == tmp_path / "seed-1"
    shutil.rmtree(tmp_path / "seed-0" / "checkpoint")
    shutil.rmtree(tmp_path / "seed-1")
    shutil.rmtree(tmp_path / "seed-2" / "checkpoint"), (tmp_path / "seed-2" / "result.json").unlink()
    kept = files(tmp_path / "seed-0")
    again = run(4, resume=True)
    assert files(tmp_path / "seed-0") == kept
    assert list(map(outcome, again.results[:3])) == list(map(outcome, first.results))
    assert (compare(tmp_path).rows[0].iqm, compare(tmp_path).rows[0].ci95) == (again.iqm, again.ci95)

    kept = {path: data for path, (_, data) in files(tmp_path).items()}
    for changes, message in [
        ({"settings": replace(SETTINGS, gamma=0.5)}, "gamma 0.98, not 0.5"),
        ({"settings": replace(SETTINGS, steps=9)}, "steps 256, which may only grow"),
        ({"env": "Acrobot-v1"}, "env 'CartPole-v1', not 'Acrobot-v1'"),
        ({"wrappers": [Doubled]}, r"wrappers \[\], not"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(4, resume=True, **changes)
    for start in (lambda: run([9]), lambda: train("CartPole-v1", SETTINGS, out=tmp_path)):
        with pytest.raises(FileExistsError, match="must not hold an earlier run"):
            start()
    assert {path: data for path, (_, data) in files(tmp_path).items()} == kept

    with pytest.warns(UserWarning, match="Seed 0 failed: .* no checkpoint"):
        longer = run(4, replace(SETTINGS, steps=320), resume=True)
    assert (longer.seeds, [result.steps for result in longer.results]) == ([1, 2, 3], [320] * 3)


@pytest.mark.parametrize(
    ("fault", "error"), [("raise", "RuntimeError: The simulator broke"), ("kill", "SIGKILL")]
)
def test_a_seed_that_fails_is_reported_while_the_rest_finish(fastrl, fault, error):
    Path("flag").touch()
    task = f"Faulty-v0 --env-arg flag=flag --env-arg victim={first_seed_of(1)} --env-arg fault={fault}"
    status, out, err = fastrl(f"train a2c {task} {TINY} --seeds 3 --workers 1 --json")
    result = json.loads(out)
    assert (status, [run["steps"] for run in result["runs"]]) == (1, [16, None, 16])
    assert error in result["runs"][1]["error"]
    assert result["iqm"] == pytest.approx(sum(run["eval_return"] for run in result["runs"][::2]) / 2)
    assert "Hello from the environment" in err
    assert err.count("Warning: The environment has a warning") == err.count("Warning: Seed 1 failed") == 1
    assert "1 of 3 runs have not finished" in fastrl("compare runs")[1]

    Path("flag").unlink()
    status, out, _ = fastrl("train a2c Faulty-v0 --resume --backend thread")
    assert (status, "Interquartile mean of 3 seeds" in out) == (0, True)


def test_a_folder_of_seeds_is_repeated_from_its_settings(fastrl, refusal):
    def returns(arguments):
        result = json.loads(fastrl(f"train ppo {arguments} --backend thread --json")[1])
        return {run["seed"]: run["eval_return"] for run in result["runs"]}

    task = "CartPole-v1 --wrapper TimeAwareObservation"
    first = returns(f"{task} --steps 128 --num-envs 2 --evaluations 0 --seed 3 --seeds 2")
    assert returns("--config runs/ppo-CartPole-v1-1/settings.json") == first
    assert list(returns("--config runs/ppo-CartPole-v1-1 --seed 4").items())[0] == (4, first[4])  # noqa: RUF015
    assert "Name one, such as runs/ppo-CartPole-v1-1/seed-3" in refusal("eval runs/ppo-CartPole-v1-1")
    assert fastrl("eval runs/ppo-CartPole-v1-1/seed-3")[0] == 0
    assert "holds a single run" in refusal(
        "train ppo CartPole-v1 --seeds 2 --resume --out runs/ppo-CartPole-v1-1/seed-3"
    )


@pytest.mark.parametrize("task", ["ppo CartPole-v1", "sac Pendulum-v1 --hidden 8 --normalize-observations"])
def test_tuned_seeds_resume_and_repeat_as_the_single_run_does(fastrl, task):
    def train_in(out, arguments):
        assert fastrl(f"train {arguments} --out {out}")[0] == 0
        folder = Path(out) if out == "single" else Path(out, "seed-1")
        settings = json.loads((folder / "settings.json").read_text())
        return settings, (folder / "policy.safetensors").read_bytes()

    tuned = f"{task} --preset tuned --steps 300 --evaluations 1 --eval-max-steps 9"
    single = train_in("single", f"{tuned} --seed 1")
    assert train_in("seeds", f"{tuned} --seeds 2 --backend thread") == single
    for again in (tuned, task):
        shutil.rmtree("seeds/seed-1")
        assert train_in("seeds", f"{again} --resume --backend thread") == single
    assert train_in("repeated", f"{task[:3]} --config seeds --backend thread") == single
    assert [row.differences for row in compare(["single", "seeds"]).rows] == [{}, {}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ppo CartPol-v1 --seeds 3 --workers 1", "Did you mean: `CartPole`"),
        ("dqn Pendulum-v1 --seeds 3 --backend thread", "DQN needs Discrete actions"),
        ("ppo CartPole-v1 --seeds 0", "seeds must be"),
        ("ppo CartPole-v1 --workers 2", "--workers needs --seeds"),
        ("ppo CartPole-v1 --seeds 2 --resume", "Cannot resume"),
        ("ppo CartPole-v1 --out ''", "--out must be a path"),
        ("ppo", "Name the environment"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(refusal, arguments, message):
    assert message in refusal(f"train {arguments}")
    assert not list(Path().iterdir())


def test_ctrl_c_saves_the_runs_and_resuming_ends_as_if_it_had_not_come(fastrl):
    arguments = "train ppo CartPole-v1 --steps 200000 --hidden 8 --epochs 1 --evaluations 1 --seeds 3 --json"
    command = [sys.executable, "-m", "fastrl", *arguments.split(), "--workers", "1", "--out", "cut"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            until(Path("cut/seed-1/metrics.csv").exists)
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
    result = json.loads(out)
    assert (process.returncode, result["interrupted"], "Traceback" in err) == (130, True, False)
    assert (result["runs"][0]["interrupted"], result["runs"][2]["interrupted"]) == (False, True)
    for ending in ("--out cut --resume", "--out whole"):
        assert fastrl(f"{arguments} --backend thread --workers 1 {ending}")[0] == 0
    for seed in range(3):
        cut, whole = (Path(f"{run}/seed-{seed}/policy.safetensors").read_bytes() for run in ("cut", "whole"))
        assert cut == whole


def assert_a_signal_stops_endless_runs(backend, out):
    def signal_once(row):
        if not rows:
            signal.raise_signal(signal.SIGTERM)
        rows.append(row)

    rows, settings = [], PPOSettings(steps=10**9, hidden=(), epochs=1, checkpoint_every=1e6)
    with pytest.raises(Interrupted) as ending:
        train_seeds("CartPole-v1", settings, 3, workers=1, backend=backend, out=out, on_progress=signal_once)
    assert (ending.value.code, ending.value.result.results, ending.value.result.failures) == (143, [], {})
    assert sorted(path.name for path in out.iterdir()) == ["seed-0", "settings.json"]
    assert (out / "seed-0" / "policy.safetensors").exists()
    with pytest.raises(ValueError, match=r"steps must be at least the \d{5}"):  # so the checkpoint is new
        train("CartPole-v1", replace(settings, steps=1), out=out / "seed-0", resume=True)


@pytest.mark.usefixtures("no_plots")
def test_a_signal_stops_runs_in_threads(tmp_path):
    assert_a_signal_stops_endless_runs("thread", tmp_path)


@needs_ray
@loopback_only
def test_seeds_on_ray(tmp_path):
    gym.register("Local-v0", lambda: Dice(pay=2))
    runs = train_seeds("Local-v0", SETTINGS, 3, workers=2, backend="ray", out=tmp_path / "whole")
    assert outcome(runs.results[2]) == outcome(train("Local-v0", replace(SETTINGS, seed=2)))
    assert_a_signal_stops_endless_runs("ray", tmp_path / "cut")
