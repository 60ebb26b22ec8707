import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.error import NameNotFound, ResetNeeded
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st

import fastrl
from fastrl.parallel import WorkerVectorEnv
from tests.parallel.toys import assert_same, assert_same_run


def reference(count, mode=AutoresetMode.NEXT_STEP, name="CartPole-v1", **options):
    return SyncVectorEnv([lambda: gymnasium.make(name, **options)] * count, autoreset_mode=mode)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("options", [{}, {"max_episode_steps": 15, "sutton_barto_reward": True}])
def test_whole_runs_match_gymnasium(mode, options):
    ours = fastrl.make_vec("CartPole-v1", 5, autoreset_mode=mode, **options)
    assert not isinstance(ours, WorkerVectorEnv)
    assert ours.metadata["autoreset_mode"] is mode
    assert_same_run(ours, reference(5, mode, **options), 200)


def test_a_large_batch_matches_gymnasium():
    assert_same_run(fastrl.make_vec("CartPole-v1", 300), reference(300), 12)


@given(state=st.lists(st.floats(-3, 3), min_size=4, max_size=4), action=st.integers(0, 1))
def test_a_step_from_any_state_matches_gymnasium(state, action):
    ours, theirs = fastrl.make_vec("CartPole-v1", 1), gymnasium.make("CartPole-v1").unwrapped
    ours.reset()
    ours.state, theirs.state = [state], np.array(state)
    assert ours.step([action])[2].item() == theirs.step(action)[2]
    np.testing.assert_allclose(ours.state[0], theirs.state, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize(("options", "length"), [({}, 500), ({"max_episode_steps": -1}, None)])
def test_a_balanced_pole_is_truncated_at_the_time_limit(options, length):
    env = fastrl.make_vec("CartPole-v1", 1, **options)
    env.reset()
    ends = {}
    for step in range(1, 600):
        env.state[:] = 0
        _, _, terminated, truncated, _ = env.step([0])
        if terminated or truncated:
            ends[step] = terminated.item(), truncated.item()
    assert ends == ({length: (False, True)} if length else {})


def test_a_reset_takes_gymnasiums_bounds():
    ours, theirs = fastrl.make_vec("CartPole-v1", 3), reference(3)
    options = {"low": 0.1, "high": 0.2}
    assert_same(ours.reset(seed=1, options=options), theirs.reset(seed=1, options=options))
    assert_same(ours.reset(), theirs.reset())
    with pytest.raises(ValueError, match="lwo"):
        ours.reset(options={"lwo": 0})


def test_a_pickled_copy_goes_on_as_the_original_does():
    env = fastrl.make_vec("CartPole-v1", 2, max_episode_steps=5)
    env.reset(seed=0)
    env.step([0, 1])
    twin = pickle.loads(pickle.dumps(env))
    assert_same([twin.step([0, 1]) for _ in range(40)], [env.step([0, 1]) for _ in range(40)])


@pytest.mark.parametrize("actions", [[1, 0], np.array([1.0, 0.0]), np.array([1, 9, 0])[::2], [True, False]])
def test_actions_come_in_any_form(actions):
    ours, theirs = fastrl.make_vec("CartPole-v1", 2), reference(2)
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    assert_same(ours.step(actions), theirs.step([1, 0]))


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0, 2], r"actions must be in \[0, 1\], got 2 for environment 1"),
        ([-1, 0], "got -1 for environment 0"),
        ([0], r"actions must have shape \(2,\)"),
        ([0, 0.5], "actions must hold integers"),
    ],
)
def test_bad_actions_move_nothing(actions, message):
    env = fastrl.make_vec("CartPole-v1", 2)
    env.reset()
    before = env.state.copy()
    with pytest.raises(ValueError, match=message):
        env.step(actions)
    assert_same(env.state, before)
    env.step([0, 1])


def test_steps_are_refused_before_a_reset_after_an_end_and_after_closing():
    with fastrl.make_vec("CartPole-v1", 1, max_episode_steps=1, autoreset_mode="Disabled") as env:
        with pytest.raises(ResetNeeded, match="before the first step"):
            env.step([0])
        env.reset()
        env.step([0])
        with pytest.raises(ResetNeeded, match="environment 0 is over"):
            env.step([0])
    with pytest.raises(RuntimeError, match="closed"):
        env.step([0])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Blackjack-v1", {"workers": 1}),
        ("gymnasium.envs:Acrobot-v1", {"backend": "thread"}),
        ("CartPole-v1", {"backend": "thread"}),
    ],
)
def test_other_environments_run_in_workers(name, options):
    with fastrl.make_vec(name, 3, max_episode_steps=5, autoreset_mode="SameStep", **options) as ours:
        assert isinstance(ours, WorkerVectorEnv)
        assert name.endswith(ours.spec.id)
        assert_same_run(ours, reference(3, "SameStep", name, max_episode_steps=5), 12)


def test_the_optical_game_is_compiled_too():
    options = {"wavelengths": 2, "episode_length": 5}
    ours = fastrl.make_vec("fastrl/RWA-v0", 3, **options)
    assert isinstance(ours, fastrl.optical.OpticalVectorEnv)
    with fastrl.make_vec("fastrl/RWA-v0", 3, backend="thread", **options) as workers:
        assert isinstance(workers, WorkerVectorEnv)
        assert_same(ours.reset(seed=1)[0], workers.reset(seed=1)[0])


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"env_id": "CartPol-v1"}, NameNotFound, "Did you mean"),
        ({"env_id": None}, TypeError, "env_id must be a name"),
        ({"num_envs": 0}, ValueError, "num_envs must be at least 1"),
        ({"num_envs": 10**13}, MemoryError, "num_envs"),
        ({"env_id": "FrozenLake-v1", "num_envs": 10**13}, MemoryError, "num_envs"),
        ({"env_id": "FrozenLake-v1", "num_envs": 65_537}, ValueError, "num_envs must be at most 65,536"),
        ({"workers": 0}, ValueError, "workers must be at least 1"),
        ({"max_episode_steps": 0}, ValueError, "max_episode_steps must be at least 1"),
    ],
)
def test_bad_settings_are_refused_by_name(arguments, kind, message):
    with pytest.raises(kind, match=message):
        fastrl.make_vec(**{"env_id": "CartPole-v1", "num_envs": 2, **arguments})
