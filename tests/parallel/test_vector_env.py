from copy import deepcopy
from itertools import cycle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers

from fastrl.parallel import WorkerError, WorkerVectorEnv
from tests.parallel.toys import CONSTRUCTOR_LOCK, Counter, Sampler, assert_same, assert_same_run

SPACES = {
    "box": spaces.Box(-1, 1, (2, 3)),
    "scalar": spaces.Box(-1, 1, (), np.float64),
    "image": spaces.Box(0, 255, (5, 5, 3), np.uint8),
    "discrete": spaces.Discrete(5, start=-2),
    "multi_discrete": spaces.MultiDiscrete([[2, 3], [4, 5]]),
    "narrow_integers": spaces.MultiDiscrete([2, 3], np.int16),
    "multi_binary": spaces.MultiBinary(3),
    "text": spaces.Text(5),
    "sequence": spaces.Sequence(spaces.Discrete(3)),
    "graph": spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
    "one_of": spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
}
SPACES["tuple_keys"] = spaces.Dict({(0, 1): SPACES["box"], (0, 2): SPACES["discrete"]})
SPACES["nested"] = spaces.Dict(
    position=SPACES["box"],
    parts=spaces.Tuple([SPACES["discrete"], spaces.Dict(name=SPACES["text"], image=SPACES["image"])]),
)


def samplers(name, count=5):
    space = SPACES[name]
    return [lambda: Sampler(deepcopy(space))] * count


@pytest.mark.parametrize(("space", "mode"), list(zip(SPACES, cycle(AutoresetMode))))
@pytest.mark.parametrize("backend", ["thread", "sync"])
def test_every_space_matches_gymnasium(space, mode, backend):
    with WorkerVectorEnv(samplers(space), workers=2, backend=backend, autoreset_mode=mode) as ours:
        assert_same_run(ours, SyncVectorEnv(samplers(space), autoreset_mode=mode), 20)


@pytest.mark.parametrize(("workers", "mode"), list(enumerate(AutoresetMode, 1)))
def test_processes_match_gymnasium_in_every_mode_whatever_their_number(workers, mode):
    with WorkerVectorEnv(samplers("nested"), workers=workers, autoreset_mode=mode.value) as ours:
        assert ours.metadata["autoreset_mode"] is mode
        assert_same_run(ours, SyncVectorEnv(samplers("nested"), autoreset_mode=mode), 20)


def test_gymnasiums_wrappers_work_on_it():
    def wrapped(env):
        env = wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.ClipAction(env)))
        return wrappers.DictInfoToList(env)

    factories = [lambda: gymnasium.make("Pendulum-v1", max_episode_steps=9)] * 3
    with WorkerVectorEnv(factories) as ours:
        outer = wrapped(ours)  # kept, since in older Gymnasiums a dropped wrapper closes what it wraps
        assert_same_run(outer, wrapped(SyncVectorEnv(factories)), 30)
        counted = wrappers.RecordEpisodeStatistics(ours)
        counted.reset()
        infos = [counted.step(ours.action_space.sample())[4] for _ in range(9)]
        assert infos[-1]["episode"]["l"].tolist() == [9, 9, 9]


def test_the_step_after_an_episode_only_resets():
    with WorkerVectorEnv([Counter], backend="thread") as env:
        env.reset()
        steps = [env.step([0]) for _ in range(4)]
    assert [step[0].item() for step in steps] == [1, 2, 0, 1]
    assert [step[1].item() for step in steps] == [1, 1, 0, 1]


def test_a_same_step_reset_keeps_the_last_reward_observation_and_info(capfd):
    class Reusing(Counter):
        def reset(self, *, seed=None, options=None):
            self.shown = getattr(self, "shown", np.zeros(1, np.float32))
            self.shown[:] = 0
            return self.shown, {"from": "reset"}

        def step(self, action):
            self.shown[:] = 2
            return self.shown, 5, True, False, {"from": "step"}

    with WorkerVectorEnv([Reusing], autoreset_mode=AutoresetMode.SAME_STEP) as env:
        env.reset()
        observations, rewards, _, _, infos = env.step([0])
    assert (observations.item(), rewards.item(), infos["final_obs"][0].item()) == (0, 5, 2)
    assert (infos["final_info"]["from"][0], infos["from"][0]) == ("step", "reset")
    assert capfd.readouterr() == ("", "")


def test_each_environment_continues_the_stream_of_its_own_seed():
    with WorkerVectorEnv([lambda: gymnasium.make("CartPole-v1", max_episode_steps=1)] * 3, workers=2) as env:
        starts = [env.reset(seed=7)[0], *[env.step([0, 0, 0])[0] for _ in range(6)][1::2]]
        assert env.np_random_seed == (7, 8, 9)
    for index in range(3):
        lone = gymnasium.make("CartPole-v1")
        expected = [lone.reset(seed=None if episode else 7 + index)[0] for episode in range(4)]
        assert_same([start[index] for start in starts], expected)


def test_workers_share_neither_the_parents_locks_nor_its_random_state():
    class Drawing(Counter):
        def reset(self, *, seed=None, options=None):
            return np.random.random(1), {}

    np.random.seed(0)
    with CONSTRUCTOR_LOCK, WorkerVectorEnv([Drawing] * 2, workers=2) as env:
        first, second = env.reset()[0]
    assert first != second


def test_an_environment_registered_by_the_caller_is_found_in_workers(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("mine/Counter-v0", lambda: Counter())
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with WorkerVectorEnv([lambda: gymnasium.make("mine/Counter-v0")]) as env:
        assert env.reset()[0].tolist() == [[0]]


def test_attributes_are_read_set_and_called():
    class Drawn(Counter):
        render_mode = "ansi"

        def render(self):
            return f"at {self.count}"

        def scaled(self, factor, *, plus):
            return self.count * factor + plus

    with WorkerVectorEnv([lambda: gymnasium.Wrapper(Drawn())] * 3, workers=2, backend="thread") as env:
        env.reset()
        env.set_attr("count", 4)
        assert env.get_attr("count") == (4, 4, 4)
        env.set_attr("count", [1, 2, 3])
        assert env.call("scaled", 10, plus=1) == (11, 21, 31)
        assert (env.render_mode, env.render()) == ("ansi", ("at 1", "at 2", "at 3"))
        with pytest.raises(AttributeError, match="missing"):
            env.get_attr("missing")
        with pytest.raises(ValueError, match=r"values must have one entry for each of 3 .* got 2"):
            env.set_attr("count", [1, 2])
        assert env.step([0, 0, 0])[0].ravel().tolist() == [2, 3, 4]


@pytest.mark.parametrize("copy", [True, False])
def test_observations_are_overwritten_only_on_request_and_outlive_the_environment(copy):
    with WorkerVectorEnv([Counter], backend="thread", copy=copy) as env:
        first, _ = env.reset()
        env.step([0])
    assert first.item() == (0 if copy else 1)


def test_actions_may_be_tensors_and_of_any_size():
    import torch

    with WorkerVectorEnv(samplers("discrete", 2), backend="thread") as env:
        env.reset(seed=0)
        assert env.step(torch.tensor([1, 2]))[4]["action"].tolist() == [repr(np.int64(n)) for n in (1, 2)]

    class Echo(gymnasium.Env):
        observation_space = action_space = spaces.Box(0, 1, (400_000,))

        def reset(self, *, seed=None, options=None):
            return self.observation_space.low, {}

        def step(self, action):
            return action, 0, False, False, {"again": action}

    with WorkerVectorEnv([Echo] * 2, backend="thread", workers=2) as env:
        env.reset()
        actions = env.action_space.sample()
        observations, *_, infos = env.step(actions)
        assert_same((observations, infos["again"]), (actions, actions))


@pytest.mark.parametrize("wrap", [np.array, lambda x: np.array([x]), lambda x: [[x]]])
def test_a_reward_or_flag_may_be_an_array_of_one(wrap):
    def on_step(env):
        return [env.count], wrap(0.5), wrap(env.count == 2), wrap(False), {}

    with WorkerVectorEnv([lambda: Counter(on_step)] * 3, backend="thread", autoreset_mode="SameStep") as envs:
        envs.reset()
        for count in (1, 0):
            results = [result.tolist() for result in envs.step([0] * 3)[:4]]
            assert results == [[[count]] * 3, [0.5] * 3, [count == 0] * 3, [False] * 3]


@pytest.mark.parametrize(
    ("space", "obs", "unfit"),
    [
        (spaces.Box(0, 255, (2,), np.uint8), [7, 255], [7, 256]),
        (spaces.MultiBinary(2), np.ones(2), [0, 257]),
        (spaces.Discrete(3), 2.0, 1.5),
    ],
)
def test_an_observation_of_another_dtype_is_taken_if_its_values_fit(space, obs, unfit):
    class Loose(Sampler):
        def reset(self, *, seed=None, options=None):
            return options["obs"], {}

    with WorkerVectorEnv([lambda: Loose(space)] * 2, backend="thread") as envs:
        assert_same(envs.reset(options={"obs": obs})[0], np.array([obs] * 2, space.dtype))
        with pytest.raises(WorkerError, match="The observation must hold integers"):
            envs.reset(options={"obs": unfit})


@pytest.mark.parametrize(
    "values",
    [
        (0, 0.5),
        (True, 3),
        (1, None),
        (1, "one"),
        (7, 2**63 + 5),
        (1, 2**70),
        ({"a": 1}, 2),
        (2, {"a": 1}),
        (np.arange(3), np.arange(2)),
        (np.arange(3), np.arange(1)),
        (np.arange(2), np.array([0.5, 1])),
        (np.array(["a"]), np.array(["abc"])),
    ],
)
def test_infos_that_differ_between_environments_keep_their_values(values):
    def reporting(value):
        return lambda: Counter(lambda env: ([0], 0, False, False, {"value": value}))

    with WorkerVectorEnv([*map(reporting, values), Counter], backend="thread") as envs:
        envs.reset()
        infos = envs.step([0] * 3)[4]
    assert infos["_value"].tolist() == [True, True, False]
    assert [np.array(x).tolist() for x in infos["value"][:2]] == [np.array(x).tolist() for x in values]
