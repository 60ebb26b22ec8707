"""Numba environments with masks and truncation, under an id."""

import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

import fastrl
from fastrl.agents import train
from fastrl.envs import NumbaVectorEnv, register
from tests.agents.helpers import quick
from tests.envs import ladder
from tests.envs.test_cartpole import reference
from tests.parallel.toys import assert_same, assert_same_run

ID = "tests.envs.ladder:Ladder-v0"


@pytest.fixture(autouse=True)
def registry():
    with patch.dict(gymnasium.registry):
        yield


def test_masks_and_truncation_worked_by_hand():
    envs = fastrl.make_vec(ID, 3, autoreset_mode="SameStep")
    envs.reset(seed=0)
    envs.state = [[0, 0, 0], [3, 0, 0], [2, 2, 0]]
    assert envs.action_masks().tolist() == [[False, True, True], [True] * 3, [True] * 3]
    _, rewards, terminated, truncated, info = envs.step([1, 2, 0])
    assert (terminated.tolist(), truncated.tolist()) == ([False, True, False], [False, False, True])
    assert (rewards > 0).tolist() == [False, True, False]
    assert info["final_info"]["action_mask"][1].tolist() == [True, True, False]
    assert_same(info["action_mask"], envs.action_masks())
    assert_same(np.array(envs.call("action_masks")), envs.action_masks())


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_batch_gives_what_single_environments_give(mode):
    def play(envs):
        envs.action_space.seed(0)
        steps = [envs.reset(seed=0), *(envs.step(envs.action_space.sample()) for _ in range(80))]
        return [(*arrays, sorted(info.items())) for *arrays, info in steps]

    ours = fastrl.make_vec(ID, 3, autoreset_mode=mode)
    assert isinstance(ours, NumbaVectorEnv)
    assert_same(play(ours), play(reference(3, mode, ID)))


def test_workers_and_gymnasiums_make_vec_give_the_same():
    with fastrl.make_vec(ID, 2, workers=1, backend="process", max_episode_steps=3) as workers:
        assert_same_run(workers, gymnasium.make_vec("Ladder-v0", 2, max_episode_steps=3), 30)


@pytest.mark.filterwarnings("error")
def test_gymnasiums_checker_passes():
    env = gymnasium.make(ID)
    assert (env.spec.max_episode_steps, env.spec.reward_threshold) == (8, 0)
    check_env(env.unwrapped)


def test_one_environment_has_a_state_a_generator_and_checked_actions():
    env = gymnasium.make(ID).unwrapped
    env.reset(seed=0)
    env.state, env.np_random = [0, 0, 0], np.random.default_rng(5)
    assert env.action_masks().tolist() == [False, True, True]
    assert env.step(2)[1] == -np.random.default_rng(5).random()
    assert env.state.tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match="action must be at most 2"):
        env.step(3)


def test_the_command_trains_on_a_module_in_the_current_folder(tmp_path):
    (tmp_path / "my_module.py").write_text(Path(ladder.__file__).read_text())
    command = "-m fastrl train ppo my_module:Ladder-v0 --steps 3000 --rollout-steps 256 --json"
    output = subprocess.check_output([sys.executable, *command.split()], cwd=tmp_path, text=True)
    assert json.loads(output)["eval_return"] > 0


@pytest.mark.parametrize("num_envs", [1, 3])
@pytest.mark.parametrize(
    ("fault", "message"), [(1, "the rung broke"), (2, "finite"), (3, "finite"), (4, "allow an action")]
)
def test_a_faulty_environment_stops_the_run_by_name_after_a_save(fault, message, num_envs, tmp_path):
    envs = gymnasium.make(ID) if num_envs == 1 else fastrl.make_vec(ID, num_envs)

    def sabotage(row):
        envs.unwrapped.state[..., 2] = fault

    with pytest.raises((ArithmeticError, RuntimeError, ValueError), match=message) as error:
        train(envs, quick("ppo", steps=5000), eval_env=ID, out=tmp_path, on_progress=sabotage)
    assert "Ladder-v0" in str(error.value)
    assert (tmp_path / "policy.safetensors").exists()


def test_a_state_that_integer_observations_cannot_hold_is_an_error():
    options = {"observation_space": spaces.Discrete(5), "action_space": spaces.Discrete(3), "state_size": 3}
    envs = NumbaVectorEnv(ladder.reset, ladder.step, 2, **options)
    envs.reset()
    assert envs.action_masks().all()
    envs.state[1, 0] = np.nan
    with pytest.raises(
        RuntimeError, match=r"ladder\.step: Environment 1 raised ValueError: The state holds NaN"
    ):
        envs.step([1, 1])


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"id": "two words"}, ValueError, "id must be a name"),
        ({"id": "module:Name-v0"}, ValueError, "id must have no colon"),
        ({"step": None}, TypeError, "step must be a function"),
        ({"max_episode_steps": 0}, ValueError, "max_episode_steps must be at least 1"),
        ({"colour": 1}, TypeError, "register.* unexpected keyword argument 'colour'"),
        ({"action_space": None}, TypeError, "action_space must be a Box"),
    ],
)
def test_mistakes_are_refused_before_anything_is_registered(arguments, kind, message):
    before = set(gymnasium.registry)
    with pytest.raises(kind, match=message):
        register(
            **{"id": "Other-v0", "reset": ladder.reset, "step": ladder.step, **ladder.SPACES, **arguments}
        )
    assert set(gymnasium.registry) == before
