"""`call`, `get_attr` and `set_attr` on compiled environments, against Gymnasium's `SyncVectorEnv`."""

from copy import deepcopy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import fastrl
from fastrl.envs import NumbaVectorEnv
from tests.envs.test_cartpole import reference
from tests.parallel.toys import assert_same

OPTICAL = {"wavelengths": 2, "load": 50, "episode_length": 9}


def reset(state, rng):
    state[0] = rng.random()


def step(state, action, rng):
    state[0] += rng.random()
    return 1.0, state[0] > 2


def numba_envs():
    return NumbaVectorEnv(reset, step, 3, observation_space=spaces.Box(0, 3), action_space=spaces.Discrete(2))


MAKERS = {
    "cartpole": lambda: fastrl.make_vec("CartPole-v1", 3),
    "numba": numba_envs,
    "optical": lambda: fastrl.make_vec("fastrl/RWA-v0", 3, **OPTICAL),
    "workers": lambda: fastrl.make_vec("CartPole-v1", 3, backend="thread"),
}


@pytest.fixture(params=MAKERS)
def envs(request):
    with MAKERS[request.param]() as made:
        yield made


def test_each_environment_tells_its_seed(envs):
    first, _ = envs.reset()
    drawn = envs.np_random_seed
    assert len(set(drawn)) == 3
    envs.reset(seed=20)
    envs.reset()
    assert envs.np_random_seed == (20, 21, 22)
    assert [type(rng) for rng in envs.np_random] == [np.random.Generator] * 3
    envs.reset(seed=[None, 5, 6], options={"reset_mask": np.array([True, True, False])})
    assert envs.np_random_seed == (20, 5, 22)
    assert_same(envs.reset(seed=drawn)[0], first)


def test_a_seed_that_is_read_before_the_first_reset_is_the_one_that_it_uses(envs):
    seeds = envs.np_random_seed
    assert_same(envs.reset()[0], envs.reset(seed=seeds)[0])


def test_attributes_are_found_set_and_read(envs):
    assert envs.call("has_wrapper_attr", "np_random") == (True,) * 3
    assert envs.call("has_wrapper_attr", "note") == (False,) * 3
    with pytest.raises(AttributeError, match="note"):
        envs.get_attr("note")
    assert envs.call("set_wrapper_attr", "note", 0, force=False) == (False,) * 3
    envs.set_attr("note", 0)
    envs.set_attr("note", ["a", "b", "c"])
    assert envs.call("get_wrapper_attr", "note") == envs.get_attr("note") == ("a", "b", "c")
    assert envs.get_attr("action_space") == (envs.single_action_space,) * 3


@pytest.mark.parametrize("kind", ["cartpole", "numba", "optical"])
def test_a_deep_copy_has_the_members_and_goes_its_own_way(kind):
    envs = MAKERS[kind]()
    envs.reset(seed=20)
    envs.set_attr("gravity", [1.6, 3.7, 9.8])
    twin = deepcopy(envs)
    assert_same([twin.step([0, 1, 0]) for _ in range(30)], [envs.step([0, 1, 0]) for _ in range(30)])
    twin.reset(seed=0)
    twin.set_attr("gravity", 0)
    assert (envs.np_random_seed, envs.get_attr("gravity")) == ((20, 21, 22), (1.6, 3.7, 9.8))


def test_the_spec_and_the_step_counts_are_those_of_gymnasium():
    options = {"max_episode_steps": 9, "g": 3.7}
    ours, theirs = fastrl.make_vec("Pendulum-v1", 2, **options), reference(2, name="Pendulum-v1", **options)
    for envs in (ours, theirs):
        envs.reset()
        envs.step(np.zeros((2, 1), np.float32))
    for name in ("spec", "_max_episode_steps", "_elapsed_steps"):
        assert ours.get_attr(name) == theirs.get_attr(name)


def test_cartpoles_state_and_generators_are_read_and_set_as_gymnasiums_are():
    def visit(envs):
        envs.reset(seed=0)
        seen = [envs.get_attr("state"), [rng.random() for rng in envs.np_random]]
        envs.set_attr("state", np.array([2.39, 1, 0, 0]))
        envs.set_attr("np_random", [np.random.default_rng(seed) for seed in (7, 8, 9)])
        return [*seen, envs.np_random_seed, envs.step([0, 1, 0]), envs.step([0, 1, 0])]

    assert_same(visit(fastrl.make_vec("CartPole-v1", 3)), visit(reference(3)))


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("kinematics_integrator", "leapfrog", ValueError),
        ("_max_episode_steps", 5, AttributeError),
        ("render_mode", "human", AttributeError),
        ("gravity", "strong", TypeError),
        ("state", np.zeros(3), ValueError),
        ("np_random", 0, TypeError),
    ],
)
def test_a_value_that_compiled_code_could_not_follow_is_refused(name, value, kind):
    with pytest.raises(kind, match=name):
        fastrl.make_vec("CartPole-v1", 2).set_attr(name, value)


def test_each_optical_environment_gives_its_mask():
    ours = MAKERS["optical"]()
    theirs = gymnasium.make_vec("fastrl/RWA-v0", 3, "sync", **OPTICAL)
    for envs in (ours, theirs):
        envs.reset(seed=0)
        for _ in range(8):
            envs.step(np.zeros(3, int))
    assert_same(ours.call("action_masks"), theirs.call("action_masks"))
    assert not np.all(ours.call("action_masks"))
