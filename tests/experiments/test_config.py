"""`fastrl train --config`."""

import json
from pathlib import Path

import gymnasium as gym
import pytest
from torch import nn

from fastrl.agents import train
from tests.agents.helpers import quick
from tests.golden import envs
from tests.released import RELEASED

TINY = "--steps 40 --evaluations 1 --hidden 4"


def about(run):
    return json.loads(Path(run, "settings.json").read_text())


def weights(run):
    return Path(run, "policy.safetensors").read_bytes()


def test_a_runs_file_repeats_it_and_options_override_that(fastrl):
    task = "Pendulum-v1 --env-arg g=3 --wrapper ClipAction --wrapper TimeAwareObservation"
    fastrl(f"train ppo {task} {TINY} --seed 4 --num-envs 2 --eval-max-steps 5 --out first")
    assert fastrl("train ppo --config first/settings.json --out again")[0] == 0
    assert (about("again"), weights("again")) == (about("first"), weights("first"))

    fastrl("train ppo --config first --preset sb3 --lam 0.5 --env-arg max_episode_steps=9 --out other")
    other = about("other")
    assert [other["settings"][name] for name in ("seed", "gamma", "lam")] == [4, 0.99, 0.5]
    assert (other["env_kwargs"], other["wrappers"]) == (
        {"g": 3, "max_episode_steps": 9},
        about("first")["wrappers"],
    )

    assert fastrl("train ppo --config first --steps 80 --out again --resume")[0] == 0
    assert json.loads(Path("again/result.json").read_text())["steps"] == 80


def test_a_users_modules_are_named_again(fastrl, refusal):
    env, wrapper = "tests.experiments.envs:Dice-v0", "--wrapper tests.experiments.envs.Doubled"
    fastrl(f"train dqn {env} {wrapper} {TINY} --out first")
    assert "name the environment as ENV" in refusal("train dqn --config first")
    assert "give each again with --wrapper" in refusal(f"train dqn {env} --config first")
    fastrl(f"train dqn {env} {wrapper} --config first --out again")
    assert (about("again"), weights("again")) == (about("first"), weights("first"))


@pytest.mark.parametrize("run", ["gaussian.native", "dueling-dict.native", "categorical-candidates.native"])
def test_a_released_file_repeats_its_settings(fastrl, run, monkeypatch):
    old = about(folder := RELEASED / "folders" / run)
    monkeypatch.setitem(
        gym.registry, old["env"], gym.envs.registration.EnvSpec(old["env"], getattr(envs, old["env"]))
    )
    assert fastrl(f"train {old['algorithm']} --config {folder}/settings.json --out new")[0] == 0
    assert about("new")["settings"].items() >= old["settings"].items()


def test_a_typed_file_needs_only_what_differs_from_the_defaults(fastrl):
    Path("typed.json").write_bytes(
        b'\xef\xbb\xbf{\r\n"settings": {"steps": 0.8e1, "gamma": 1, "evaluations": 0}}\r\n'
    )
    assert fastrl("train a2c CartPole-v1 --config typed.json --out run")[0] == 0
    assert [about("run")["settings"][name] for name in ("steps", "gamma", "num_envs")] == [8, 1, 8]


def test_what_the_file_could_not_hold_is_said(fastrl):
    train("CartPole-v1", quick("dqn", steps=1, eval_max_steps=1), network=nn.Linear(4, 2), out="own")
    assert "Warning: This run lacks the network" in fastrl("train dqn --config own")[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '{"settings": {"learning-rate": 1}}',
            "unknown ppo setting 'learning-rate'. Did you mean 'learning_rate'?",
        ),
        ('{"enviroment": "CartPole-v1"}', "unknown key 'enviroment'"),
        ('{"gamma": 0.5}', "'gamma' belongs in the object under \"settings\""),
        ('{"algorithm": "dqn"}', "for the algorithm dqn, not for ppo"),
        ('{"algorithm": "cfr"}', "got one of Deep CFR"),
        ('{"version": 9}', "run folder format version 9"),
        ('{"settings": {"gamma": "0,9"}}', "gamma must hold real numbers"),
        ('{"settings": {"seed": 1, "seed": 2}}', "'seed' appears twice"),
        ('{"settings": []}', "settings must be an object"),
        ('{"seeds": [1, 1]}', "got 1 more than once"),
        ('{\n"settings": {"seed": 1,}}', "line 2, column"),
        ("[]", "expected a JSON object"),
        ("{}", "names no environment"),
    ],
)
def test_a_mistake_gets_one_message_that_names_the_file(refusal, text, message):
    Path("typed.json").write_text(text)
    error = refusal("train ppo --config typed.json")
    assert message in error
    assert "typed.json" in error
    assert not Path("runs").exists()
