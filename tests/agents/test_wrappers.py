"""`wrappers=` and `--wrapper`."""

import json
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest

from fastrl.agents import train
from tests.agents.envs import Endless
from tests.agents.helpers import quick

pytestmark = pytest.mark.usefixtures("no_plots")

TIME_AWARE = "gymnasium.wrappers.TimeAwareObservation"


def doubled(env):
    return gym.wrappers.TransformReward(env, lambda reward: 2 * reward)


@pytest.mark.parametrize(("num_envs", "env_kwargs"), [(1, {}), (2, {}), (2, {"workers": 1})])
def test_wrappers_go_around_every_environment_in_order(num_envs, env_kwargs, tmp_path):
    plus_one = partial(gym.wrappers.TransformReward, func=lambda reward: reward + 1)
    wrappers = [f"{__name__}:doubled", plus_one, doubled, lambda env: env, gym.wrappers.TimeAwareObservation]
    settings = quick("a2c", steps=40, num_envs=num_envs)
    result = train(
        "tests.agents.envs:Endless-v0", settings, env_kwargs=env_kwargs, wrappers=wrappers, out=tmp_path
    )
    assert result.eval_return == 5 * 6
    assert {row["episode_return"] for row in result.metrics if row["episode_return"] > 0} == {5 * 6}
    assert result.policy.act([1.0, 3.0]) in (0, 1)
    names = json.loads((tmp_path / "settings.json").read_text())["wrappers"]
    assert names == [f"{__name__}.doubled", "<TransformReward>", names[0], "<lambda>", TIME_AWARE]


def test_a_compiled_id_gets_its_wrappers_and_a_resumed_run_needs_the_same(tmp_path):
    run = partial(train, "CartPole-v1", out=tmp_path)
    run(quick("dqn"), wrappers=["TimeAwareObservation"])
    with pytest.raises(ValueError, match="that run has wrappers"):
        run(quick("dqn"), resume=True)
    result = run(quick("dqn", steps=300), wrappers=[gym.wrappers.TimeAwareObservation], resume=True)
    assert result.policy.act([0.0] * 5) in (0, 1)


@pytest.mark.parametrize(
    ("env", "wrappers", "message"),
    [
        ("CartPole-v1", TIME_AWARE, "wrappers must be a list"),
        ("CartPole-v1", [3], "must be a callable or name one"),
        ("CartPole-v1", ["math.pi"], "must be a callable or name one"),
        ("CartPole-v1", ["nowhere.Wrapper"], "No module named 'nowhere'"),
        ("CartPole-v1", ["Nothing"], "Cannot find the wrapper 'Nothing'"),
        ("CartPole-v1", [".. /"], "Cannot find the wrapper"),
        ("CartPole-v1", ["FrameStackObservation"], "missing 1 required positional argument"),
        ("CartPole-v1", [id], "must return a gymnasium.Env"),
        ("CartPole-v1", ["NormalizeObservation"], "must not be under NormalizeObservation"),
        ("ALE/Pong-v5", [doubled], "name the raw game ale_py:ALE/Pong-v5"),
        (Endless(), [doubled], "wrappers needs env to be an id"),
    ],
)
def test_bad_wrappers_are_refused_before_a_folder_is_made(env, wrappers, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        train(env, quick("a2c"), wrappers=wrappers, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_resuming_imports_only_what_the_command_names(fastrl_train):
    Path("my_wrappers.py").write_text("def same(env): return env")
    command = "a2c CartPole-v1 --num-envs 1 --evaluations 0 --out"
    assert fastrl_train(f"{command} theirs --steps 40 --wrapper {TIME_AWARE}")[0] == 0
    assert fastrl_train(f"{command} theirs --steps 80 --resume")[0] == 0
    assert fastrl_train(f"{command} mine --steps 40 --wrapper my_wrappers.same")[0] == 0
    del sys.modules["my_wrappers"]
    status, _, err = fastrl_train(f"{command} mine --steps 80 --resume")
    assert (status, "my_wrappers" in sys.modules) == (2, False)
    assert "['my_wrappers.same']" in err
    assert fastrl_train(f"{command} mine --steps 80 --resume --wrapper my_wrappers:same")[0] == 0
