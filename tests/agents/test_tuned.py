"""The preset "tuned"."""

import json
import pickle
from dataclasses import fields, replace
from importlib.resources import files

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from fastrl import agents
from fastrl.agents import PPOSettings, train
from fastrl.experiments import train_seeds
from tests.agents.envs import Bandit

pytestmark = pytest.mark.usefixtures("no_plots")
DATA = json.loads(files("fastrl.agents").joinpath("data/tuned.json").read_text())
BRIEF = {"steps": 4, "evaluations": 0, "eval_max_steps": 1}
VECTOR, TWO = spaces.Box(-1, 1, (3,)), spaces.Discrete(2)
PICTURE = spaces.Box(0, 255, (10, 10, 3), np.uint8)


def kind_of(algorithm):
    return getattr(agents, f"{algorithm.upper()}Settings")


def chosen(env, settings, out, **options):
    train(env, settings, out=out, **options)
    return json.loads((out / "settings.json").read_text())["settings"]


@pytest.mark.parametrize("algorithm", DATA)
def test_every_entry_makes_valid_settings(algorithm):
    table, kind = DATA[algorithm], kind_of(algorithm)
    assert table.keys() <= {"any", "spaces", "envs"}
    assert table.get("spaces", {}).keys() <= {"Discrete", "MultiDiscrete", "Box", "images"}
    for entry in [*table.get("spaces", {}).values(), *table.get("envs", {}).values()]:
        assert isinstance(kind(**table.get("any", {}) | entry), kind)
    assert not any({"steps", "num_envs"} & entry.keys() for entry in table.get("spaces", {}).values())


@pytest.mark.parametrize("env", ["Acrobot-v1", "gymnasium:Acrobot-v1", "Acrobot"])
def test_a_listed_id_gets_its_entry_under_the_users_changes(env, tmp_path):
    entry = DATA["ppo"]["any"] | DATA["ppo"]["envs"]["Acrobot-v*"]
    assert entry["normalize_observations"]
    assert entry["epochs"] != PPOSettings.epochs
    settings = PPOSettings.preset("tuned", epochs=PPOSettings.epochs, **BRIEF)
    settings = replace(pickle.loads(pickle.dumps(settings)), normalize_observations=False)
    expected = entry | BRIEF | {"epochs": PPOSettings.epochs, "normalize_observations": False}
    found = chosen(env, settings, tmp_path)
    assert {name: found[name] for name in expected} == expected
    assert found.keys() == {each.name for each in fields(PPOSettings)}
    assert found["normalize_observations"] is False


def test_a_rollout_keeps_its_size_in_another_number_of_environments(tmp_path):
    entry = DATA["ppo"]["any"] | DATA["ppo"]["envs"]["Acrobot-v*"]
    found = chosen(gym.make("Acrobot-v1"), PPOSettings.preset("tuned", **BRIEF), tmp_path)
    assert (found["num_envs"], found["rollout_steps"]) == (1, entry["num_envs"] * entry["rollout_steps"])
    assert found["normalize_observations"] is True


@pytest.mark.parametrize(
    ("algorithm", "observations", "actions", "architecture"),
    [
        ("ppo", spaces.Discrete(4), spaces.MultiDiscrete([2, 3]), "mlp"),
        ("ppo", spaces.Dict(camera=PICTURE, joints=VECTOR), VECTOR, "cnn"),
        ("ppo", spaces.Box(-1, 1, (10, 10)), TWO, "mlp"),
        ("a2c", spaces.Box(0, 1, (2, 9, 9)), spaces.MultiDiscrete([2, 3]), "cnn"),
        ("dqn", PICTURE, TWO, "cnn"),
        ("dqn", spaces.Box(0, 10, (7, 7, 3), np.uint8), TWO, "mlp"),
    ],
)
def test_any_other_environment_goes_by_its_spaces(algorithm, observations, actions, architecture, tmp_path):
    found = chosen(Bandit(observations, actions), kind_of(algorithm).preset("tuned", **BRIEF), tmp_path)
    assert found["architecture"] == architecture
    if actions is VECTOR:
        assert found["log_std"] == DATA["ppo"]["spaces"]["Box"]["log_std"]


def test_the_command_takes_it_and_a_resumed_run_keeps_what_was_chosen(fastrl_train, tmp_path):
    command = "ppo Acrobot-v1 --preset tuned --evaluations 0 --eval-max-steps 1 --out run"
    assert fastrl_train(f"{command} --steps 32 --gamma 0.5")[0] == 0
    assert fastrl_train(f"{command} --resume --steps 64")[0] == 0
    settings = PPOSettings.preset("tuned", evaluations=0, eval_max_steps=1)
    found = chosen("Acrobot-v1", settings, tmp_path / "run", resume=True)
    assert (found["steps"], found["gamma"]) == (64, 0.5)


def test_a_folder_of_seeds_records_what_each_run_chose(tmp_path):
    train_seeds(
        "Pendulum-v1", PPOSettings.preset("tuned", **BRIEF), 1, backend="thread", out=tmp_path / "all"
    )
    alone = chosen("Pendulum-v1", PPOSettings.preset("tuned", **BRIEF), tmp_path / "one")
    for folder in ("all", "all/seed-0"):
        assert json.loads((tmp_path / folder / "settings.json").read_text())["settings"] == alone
