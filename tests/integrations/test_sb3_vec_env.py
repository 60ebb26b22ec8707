from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, vector
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import fastrl
from fastrl.integrations.sb3 import VecEnv
from tests.integrations.same import assert_same
from tests.integrations.toys import Noise
from tests.parallel.toys import Counter, Sampler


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


def test_an_environment_that_needs_options_is_reset_only_with_its_own():
    class Needy(Counter):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed)[0], {"level": options["level"]}

    with closing(VecEnv([Needy] * 2, backend="thread")) as envs:
        envs.set_options([{"level": 3}, {"level": 4}])
        envs.reset()
        assert envs.reset_infos == [{"level": 3}, {"level": 4}]


def test_compiled_environments_get_their_own_options():
    ours, theirs = VecEnv("CartPole-v1", 2), DummyVecEnv([partial(gym.make, "CartPole-v1")] * 2)
    for envs in (ours, theirs):
        envs.set_options([{}, {"low": 0.1, "high": 0.2}])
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
        with pytest.raises(TypeError, match="indices must be"):
            ours.get_attr("level", "")


def test_compiled_environments_give_their_members_and_say_how_to_reach_others():
    envs = VecEnv("CartPole-v1", 2)
    assert envs.env_is_wrapped(TimeLimit) == [False, False]
    envs.set_attr("gravity", 1.6, indices=1)
    assert envs.get_attr("gravity") == [9.8, 1.6]
    assert not envs.has_attr("screen")
    for call in (envs.get_attr, envs.env_method):
        with pytest.raises(AttributeError, match=r"'screen'.*backend=\"process\""):
            call("screen")


def same_step(kind, env_fns):
    if kind == "sync":
        return SyncVectorEnv(env_fns, autoreset_mode="SameStep", copy=False)
    return fastrl.parallel.WorkerVectorEnv(env_fns, backend="thread", autoreset_mode="SameStep")


class Greeting(Counter):
    def reset(self, seed=None):  # without options, which DummyVecEnv passes only if there are some
        return super().reset(seed=seed)[0], {"hello": 1}


@pytest.mark.parametrize("as_list", [False, True])
def test_what_a_vector_wrapper_reports_is_in_the_last_steps_info(as_list):
    made = vector.RecordEpisodeStatistics(same_step("workers", [Greeting] * 2))
    with closing(VecEnv(vector.DictInfoToList(made) if as_list else made)) as envs:
        envs.reset()
        assert envs.step([0, 0])[3] == [{"TimeLimit.truncated": False}] * 2
        for info in envs.step([0, 0])[3]:
            assert info.keys() == {"episode", "terminal_observation", "TimeLimit.truncated"}
            assert (info["episode"]["r"], info["episode"]["l"]) == (2, 2)
        assert envs.reset_infos == [{"hello": 1}] * 2
        assert envs.get_attr("count") == [0, 0]


@pytest.mark.parametrize("kind", ["workers", "sync"])
@pytest.mark.parametrize(
    ("space", "actions"),
    [
        (spaces.Tuple([spaces.Discrete(9)] * 3), [(1, 2, 3), (4, 5, 6), (7, 8, 0)]),
        (spaces.Tuple([spaces.Discrete(9)] * 2), np.array([(1, 2), (4, 5), (7, 8)])),
        (
            spaces.Dict(move=spaces.Discrete(3), say=spaces.Tuple([spaces.Text(3), spaces.Discrete(2)])),
            [{"move": move, "say": (word, 1)} for move, word in enumerate(["a", "bc", "def"])],
        ),
    ],
)
def test_each_environment_gets_its_own_tuple_or_dict_action(kind, space, actions):
    class Recorder(Sampler):
        def step(self, action):
            self.action = action
            return super().step(action)

    with closing(VecEnv(same_step(kind, [partial(Recorder, space)] * 3))) as envs:
        envs.reset()
        for wrong in ([(1,)] * 3, {"move": [0, 1, 2]}, None):
            with pytest.raises(ValueError, match="actions must hold an action from"):
                envs.step(wrong)
        envs.step(actions)
        assert envs.get_attr("action") == [
            each if isinstance(each, dict) else tuple(each) for each in actions
        ]


def test_the_arguments_and_members_of_sb3s_own_classes_are_there():
    for made in (VecEnv([Noise], start_method="forkserver", backend="thread"), VecEnv("CartPole-v1")):
        with pytest.raises(AttributeError, match="get_attr"):
            VecMonitor(made).envs  # noqa: B018
        made.reset()
        made.step_async([0])
        assert (made.waiting, made.closed) == (True, False)
        made.close()
        assert made.closed
    VecEnv([Noise], "spawn", backend="thread").close()
    with pytest.raises(ValueError, match="start_method must be one of"):
        VecEnv([Noise], start_method="frok")
    sync = same_step("sync", [Noise] * 2)
    assert VecEnv(sync).envs is sync.envs


def pong(mode, **options):
    ale_py = pytest.importorskip("ale_py")
    return ale_py.AtariVectorEnv("pong", 2, autoreset_mode=mode, num_threads=1, **options)


def test_ale_games_are_seeded_stepped_and_ended():
    envs = VecEnv(pong("SameStep", max_num_frames_per_episode=60, repeat_action_probability=0.5))
    assert envs.reset().shape == (2, 4, 84, 84)
    starts = []
    for seed, options in [(2**32 - 2, None), (2**32 - 2, [{"a": 1}, {}])]:
        envs.seed(seed)
        envs.set_options(options)
        envs.reset()
        starts.append([info["episode_frame_number"] for info in envs.reset_infos])
    assert starts[0] == starts[1]
    steps = [envs.step([0, 1]) for _ in range(20)]
    assert any(dones.any() for _, _, dones, _ in steps)
    for _, _, dones, infos in steps:
        for done, info in zip(dones, infos, strict=True):
            assert {"lives", "final_obs"} & info.keys() == {"lives"}
            assert info["TimeLimit.truncated"] == done
            assert not done or info["terminal_observation"].shape == (4, 84, 84)


def test_the_autoreset_mode_is_the_instances_own():
    next_step, same = pong("NextStep"), pong("SameStep")
    with pytest.raises(ValueError, match='autoreset_mode="SameStep"'):
        VecEnv(next_step)
    type(same).metadata["autoreset_mode"] = next_step.autoreset_mode  # as a later game would leave it
    assert VecEnv(same).num_envs == 2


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
