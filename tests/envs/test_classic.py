"""The compiled classic control tasks, replayed against Gymnasium's."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import fastrl
from tests.envs.test_cartpole import reference
from tests.parallel.toys import assert_same

CAR = "min_position max_position max_speed goal_position goal_velocity"
PHYSICS = {
    "CartPole-v1": "gravity masscart masspole total_mass length polemass_length force_mag tau x_threshold "
    "theta_threshold_radians",
    "Pendulum-v1": "max_speed max_torque dt g m l",
    "Acrobot-v1": "dt LINK_LENGTH_1 LINK_LENGTH_2 LINK_MASS_1 LINK_MASS_2 LINK_COM_POS_1 LINK_COM_POS_2 "
    "LINK_MOI MAX_VEL_1 MAX_VEL_2 torque_noise_max",
    "MountainCar-v0": f"{CAR} force gravity",
    "MountainCarContinuous-v0": f"{CAR} power min_action max_action",
}
IDS = pytest.mark.parametrize("name", PHYSICS)


def pair(name, count=3, mode=AutoresetMode.NEXT_STEP, **options):
    ours = fastrl.make_vec(name, count, autoreset_mode=mode, **options)
    assert ours.state.shape[0] == count  # it is compiled
    return ours, reference(count, mode, name, **options)


def assert_same_results(ours, theirs):
    """Bit for bit, except that Gymnasium's Acrobot takes its first sines in float32."""
    if ours[0].shape[1] == 6:
        np.testing.assert_array_max_ulp(ours[0], theirs[0], 2)
        ours, theirs = ours[1:], theirs[1:]
    assert_same(ours, theirs)


def replay(ours, theirs, steps, options=None):
    """Mostly pushes along the motion, often past a Box's bounds, to reach the limits. Returns the ends."""
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert_same_results(ours.reset(seed=3, options=options), theirs.reset(seed=3, options=options))
    rng, ends, space = np.random.default_rng(0), np.zeros(2, int), ours.single_action_space
    for _ in range(steps):
        push = np.sign(ours.state[:, -1]) + rng.normal(0, 0.6, ours.num_envs)
        if isinstance(space, gymnasium.spaces.Box):
            actions = (push[:, None] * space.high).astype(np.float32)
        else:
            actions = np.clip(np.round(push + 1), 0, space.n - 1).astype(int)
        expected = theirs.step(actions)
        assert_same_results(ours.step(actions), expected)
        ends += expected[2].sum(), expected[3].sum()
        if ours.autoreset_mode is AutoresetMode.DISABLED and (over := expected[2] | expected[3]).any():
            assert_same_results(*(envs.reset(options={"reset_mask": over}) for envs in (ours, theirs)))
    assert_same(ours.state, np.array(theirs.get_attr("state"), np.float64))
    return ends


@IDS
@pytest.mark.parametrize("mode", AutoresetMode)
def test_whole_episodes_match_gymnasium(name, mode):
    terminated, truncated = replay(*pair(name, 3, mode), 420)
    assert (truncated if name == "Pendulum-v1" else terminated) >= 3


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("Pendulum-v1", {"g": 1.62}, {"x_init": 0.2}),
        ("Pendulum-v1", {"max_episode_steps": 7}, {"y_init": 30, "x_init": 0}),
        ("Acrobot-v1", {"max_episode_steps": -1}, {"low": -30, "high": 30}),
        ("MountainCar-v0", {"goal_velocity": 0.04}, {"high": 0.6}),
        ("MountainCarContinuous-v0", {"goal_velocity": 0.06}, {"low": -1.2}),
    ],
)
def test_arguments_and_reset_options_are_gymnasiums(name, arguments, options):
    replay(*pair(name, disable_env_checker=True, **arguments), 150, options)


@pytest.mark.parametrize(
    ("name", "member"), [(name, each) for name in PHYSICS for each in PHYSICS[name].split()]
)
def test_each_environments_physics_change_as_gymnasiums_do(name, member):
    ours, theirs = pair(name, 2, disable_env_checker=True)
    usual, _ = theirs.get_attr(member)
    assert ours.get_attr(member) == (usual, usual)
    for envs in (ours, theirs):
        envs.set_attr(member, [0.13 * usual + 0.001, 1.37 * usual + 0.03])
    assert ours.get_attr(member) == theirs.get_attr(member)
    replay(ours, theirs, 100)


@pytest.mark.parametrize(
    ("name", "member", "value"),
    [("Acrobot-v1", "book_or_nips", "nips"), ("CartPole-v1", "kinematics_integrator", "semi-implicit")],
)
def test_the_equations_can_be_chosen(name, member, value):
    ours, theirs = pair(name, 2)
    for envs in (ours, theirs):
        envs.set_attr(member, [value, envs.get_attr(member)[1]])
    assert ours.get_attr(member) == theirs.get_attr(member)
    replay(ours, theirs, 60)


@pytest.mark.parametrize(
    ("name", "member"),
    [("Acrobot-v1", "AVAIL_TORQUE"), ("MountainCar-v0", "low"), ("MountainCarContinuous-v0", "high_state")],
)
def test_constants_are_read_and_not_set(name, member):
    ours, theirs = pair(name)
    assert_same(ours.get_attr(member), theirs.get_attr(member))
    with pytest.raises(AttributeError, match="cannot be set"):
        ours.set_attr(member, 0)


@IDS
def test_a_pickled_copy_carries_on(name):
    envs = fastrl.make_vec(name, 2, max_episode_steps=5)
    envs.reset(seed=0)
    envs.set_attr(PHYSICS[name].split()[0], 0.3)
    twin, actions = pickle.loads(pickle.dumps(envs)), envs.action_space.sample()
    assert_same([twin.step(actions) for _ in range(12)], [envs.step(actions) for _ in range(12)])


@IDS
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
def test_a_wild_state_does_not_hang(name, value):
    envs = fastrl.make_vec(name, 2)
    envs.reset(seed=0)
    envs.state[0] = value
    assert np.isfinite(envs.step(envs.action_space.sample())[0][1]).all()


@pytest.mark.parametrize(
    ("name", "arguments", "options", "message"),
    [
        ("Pendulum-v1", {"g": np.nan}, None, "g must be"),
        ("Pendulum-v1", {}, {"x_init": -1}, "x_init"),
        ("Pendulum-v1", {}, {"low": 0}, "low"),
        ("MountainCar-v0", {}, {"low": 0}, "high"),
    ],
)
def test_bad_numbers_are_refused_by_name(name, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        fastrl.make_vec(name, 2, **arguments).reset(options=options)
