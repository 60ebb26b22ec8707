from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit
from stable_baselines3.common.vec_env import DummyVecEnv

import fastrl
from fastrl.integrations.sb3 import VecEnv
from tests.integrations.same import assert_same
from tests.integrations.toys import Noise


def assert_same_run(ours, theirs, steps=40):
    theirs.action_space.seed(0)
    for seed in (3, None):
        if seed is not None:
            assert ours.seed(seed) == theirs.seed(seed)
        results = [(envs.reset(), list(envs.reset_infos)) for envs in (ours, theirs)]
        history = [results]
        for _ in range(steps):
            actions = np.array([theirs.action_space.sample() for _ in range(theirs.num_envs)])
            history.append([(*envs.step(actions), list(envs.reset_infos)) for envs in (ours, theirs)])
        for pair in history:  # only now, so that a result which a later step overwrote shows
            assert_same(*pair)


@pytest.mark.parametrize(
    ("obs", "action", "backend"),
    [("box", "box", "thread"), ("discrete", "several", "thread"), ("dict", "discrete", "process")],
)
def test_workers_give_what_dummy_vec_env_gives(obs, action, backend):
    env_fns = [partial(Noise, obs, action)] * 3
    with closing(VecEnv(env_fns, workers=2, backend=backend)) as ours:
        assert_same_run(ours, DummyVecEnv(env_fns))
        assert ours.env_method("raise_level", indices=2) == [1]
        assert any(ours.env_method("has_imported", "torch")) == (backend == "thread")


@pytest.mark.parametrize("options", [{}, {"backend": "thread"}])
def test_cartpole_by_name_gives_what_dummy_vec_env_gives(options):
    theirs = DummyVecEnv([partial(gym.make, "CartPole-v1", max_episode_steps=15)] * 3)
    with closing(VecEnv("CartPole-v1", 3, max_episode_steps=15, **options)) as ours:
        assert_same_run(ours, theirs)
        assert ours.get_attr("action_space", [0, 2]) == theirs.get_attr("action_space", [0, 2])


def test_a_made_vector_environment_is_adopted_and_its_observations_are_copied():
    made = fastrl.parallel.WorkerVectorEnv(
        [Noise] * 2, backend="thread", autoreset_mode="SameStep", copy=False
    )
    with closing(VecEnv(made)) as ours:
        assert_same_run(ours, DummyVecEnv([Noise] * 2), 10)
    assert made.closed


def test_the_compiled_optical_game_gives_its_infos_and_masks():
    options = {"topology": "nsfnet", "episode_length": 6}
    ours = VecEnv("fastrl/RWA-v0", 2, **options)
    theirs = DummyVecEnv([partial(gym.make, "fastrl/RWA-v0", **options)] * 2)
    assert_same_run(ours, theirs, 14)
    assert ours.has_attr("action_masks")
    assert_same(ours.env_method("action_masks"), theirs.env_method("action_masks"))


@pytest.mark.parametrize("options", [{"a": 1}, [{"a": 1}, {}, {"b": np.ones(2)}]])
def test_options_reach_each_environment_for_one_reset(options):
    theirs = DummyVecEnv([Noise] * 3)
    with closing(VecEnv([Noise] * 3, backend="thread")) as ours:
        ours.set_options(options)
        theirs.set_options(options)
        assert_same_run(ours, theirs, 2)


def test_attributes_methods_wrappers_and_pictures_are_those_of_dummy_vec_env():
    def visit(envs):
        envs.seed(0)
        envs.reset()
        envs.step(np.zeros(3, int))
        envs.set_attr("label", [1, 2], indices=[0, -1])
        with pytest.raises(AttributeError, match="label"):
            envs.get_attr("label")
        return [
            envs.env_method("raise_level", 2, indices=[2, 0, 2]),
            envs.env_method("raise_level", by=5, indices=1),
            envs.get_attr("level"),
            envs.get_attr("label", [2]),
            [callable(method) for method in envs.get_attr("raise_level")],
            [envs.has_attr(name) for name in ("level", "label", "absent")],
            [envs.env_is_wrapped(kind) for kind in (TimeLimit, RecordEpisodeStatistics)],
            envs.render(),
            envs.metadata,
        ]

    env_fns = [Noise, lambda: TimeLimit(Noise(), 3), lambda: TimeLimit(gym.Wrapper(Noise()), 3)]
    with closing(VecEnv(env_fns, workers=2, backend="thread")) as ours:
        assert_same(visit(ours), visit(DummyVecEnv(env_fns)))
        with pytest.raises(ValueError, match="indices must be"):
            ours.get_attr("level", 3)


def test_compiled_environments_say_how_to_reach_their_members():
    envs = VecEnv("CartPole-v1", 2)
    assert envs.env_is_wrapped(TimeLimit) == [False, False]
    assert not envs.has_attr("gravity")
    for call in (envs.get_attr, envs.env_method, partial(envs.set_attr, value=1)):
        with pytest.raises(AttributeError, match=r"'gravity' cannot be reached.*backend=\"process\""):
            call("gravity")


def test_arguments_that_do_not_go_together_are_refused():
    with pytest.raises(ValueError, match='autoreset_mode="SameStep"'):
        VecEnv(fastrl.make_vec("CartPole-v1", 2))
    with pytest.raises(TypeError, match="takes no options"):
        VecEnv(fastrl.make_vec("CartPole-v1", 2), workers=2)
    with pytest.raises(TypeError, match="num_envs goes only with"):
        VecEnv([Noise], 2)
    with pytest.raises(TypeError, match="neither autoreset_mode nor copy"):
        VecEnv("CartPole-v1", copy=False)
    with pytest.raises(TypeError, match="env_fns must be a list of functions"):
        VecEnv(Noise)
