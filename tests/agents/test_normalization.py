"""`normalize_observations` and `scale_rewards`."""

import pickle
import signal
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import settings as budget
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from fastrl.agents import Interrupted, Policy, train
from tests.agents.envs import NESTED, Bandit, Counter, Endless, Shop
from tests.agents.files import buffer_in, rewrite, weights_of
from tests.agents.helpers import LEARNERS, quick
from tests.agents.probes import record_inputs

pytestmark = pytest.mark.usefixtures("no_plots")
each_learner = pytest.mark.parametrize("learner", LEARNERS)
TWO = spaces.Discrete(2)


normalizing = partial(quick, normalize_observations=True)


def statistics(policy):
    weights = weights_of(policy)
    return [weights[f"observations.{name}"] for name in ("mean", "variance", "count")]


class Replayed(gym.Env):
    """Shows these rows in turn, without end, and pays 1 for naming the parity of the step."""

    action_space = TWO

    def __init__(self, rows):
        self.rows = rows
        self.observation_space = spaces.Box(0, 255, rows.shape[1:], rows.dtype)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return self.rows[0], {}

    def step(self, action):
        self.at += 1
        return self.rows[self.at % len(self.rows)], float(action == self.at % 2), False, False, {}


@budget(max_examples=15, deadline=None)
@given(st.integers(0, 99), st.sampled_from(["uint8", "float32"]), st.integers(1, 40), st.integers(1, 9))
def test_the_statistics_are_the_mean_and_variance_of_what_was_acted_on(seed, dtype, steps, width):
    rng = np.random.default_rng(seed)
    scales = 1 if dtype == "uint8" else 10.0 ** rng.integers(-6, 30, width)
    rows = (rng.uniform(0, 255, (steps, width)) * scales).astype(dtype)
    policy = train(Replayed(rows), normalizing("a2c", steps=steps, eval_max_steps=3)).policy
    mean, variance, count = statistics(policy)
    assert_allclose([mean, variance], [rows.astype(float).mean(0), rows.astype(float).var(0)], rtol=1e-9)
    assert count == steps
    probes = np.concatenate([rows, 100 * rows.astype(np.float32), -rows.astype(np.float32)])
    expected = np.clip((probes - mean) / np.sqrt(variance + 1e-8), -10, 10)
    assert_allclose(policy.to_module()[0](torch.from_numpy(probes)), expected, rtol=1e-6)


@each_learner
@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_a_large_mean_and_a_small_spread_become_minus_one_and_one(algorithm, learner, tmp_path):
    rows = np.float32([[30_000], [30_002]])
    settings = normalizing(algorithm, learner=learner, steps=600, gamma=0.1, eval_max_steps=10)
    assert train(Replayed(rows), settings, out=tmp_path).eval_return == 10
    policy = Policy.load(tmp_path)
    assert_allclose(policy.to_module()[0](torch.from_numpy(rows)), [[-1], [1]], rtol=1e-6)
    assert policy.act(rows).tolist() == pickle.loads(pickle.dumps(policy)).act(rows).tolist() == [1, 0]


def test_a_users_module_gets_normalised_observations_and_replay_keeps_raw_ones(tmp_path):
    rows, network = np.float32([[30_000], [30_002]]), nn.Linear(1, 2)
    in_losses, elsewhere = record_inputs(network)
    train(Replayed(rows), normalizing("dqn", eval_max_steps=2), network=network, out=tmp_path)
    assert_allclose(np.abs(np.concatenate(in_losses)), 1, atol=0.04)
    assert_allclose(np.concatenate(elsewhere[-2:]), [[-1], [1]], rtol=1e-6)  # the last evaluation
    assert_array_equal(np.unique(buffer_in(tmp_path).sample(64).obs), rows.ravel())
    policy = Policy.load(tmp_path, network=nn.Linear(1, 2))
    expected = network(torch.tensor([[-1.0], [1.0]])).detach()
    assert_allclose(policy.to_module()(torch.from_numpy(rows)).detach(), expected, rtol=1e-5)
    assert_array_equal(policy.act(rows), expected.argmax(1))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_frames_share_statistics_that_leave_out_final_observations_one_hots_and_images(mode):
    envs = SyncVectorEnv([partial(Counter, 2)] * 2, autoreset_mode=mode)
    settings = normalizing("dqn", steps=8, architecture="cnn", frame_stack=3)
    mean, variance, count = statistics(train(envs, settings, eval_env=Counter()).policy)
    assert_allclose([mean, variance], [[3] + [0] * 11, [2.5] + [1] * 11])  # of 1, 2, 4 and 5
    assert count == 8


def test_candidates_share_statistics_so_that_any_number_of_them_works():
    shifted = partial(gym.wrappers.TransformObservation, func=lambda x: 1000 + x, observation_space=None)
    result = train(shifted(Shop()), normalizing("ppo", architecture="candidates", steps=1500))
    assert_allclose(statistics(result.policy)[0], [1000, 1000], atol=0.05)
    offers = 1000 + np.float32([[-0.9, 0], [0.9, 0], [0.6, 0], *[[-0.5, 0]] * 4])
    assert result.policy.act(offers, np.arange(7) != 1) == 2


@each_learner
@pytest.mark.parametrize("algorithm", ["dqn", "ppo", "sac", "td3"])
def test_a_run_does_not_depend_on_the_units_of_observations_and_rewards(algorithm, learner):
    env_id = "CartPole-v1" if algorithm == "dqn" else "Pendulum-v1"
    settings = normalizing(algorithm, learner=learner, steps=80, scale_rewards=True, eval_max_steps=5)

    def run(obs_unit, reward_unit):
        env = gym.wrappers.TransformReward(gym.make(env_id), lambda reward: reward_unit * reward)
        env = gym.wrappers.TransformObservation(env, lambda obs: obs_unit * obs, None)
        return train(env, replace(settings, learning_rate=1e-3, adam_eps=1e-4))

    small, large = run(64, 1), run(4096, 1024)
    assert large.eval_return == pytest.approx(1024 * small.eval_return, rel=1e-3)
    ours, theirs = weights_of(small.policy), weights_of(large.policy)
    for name in ours:
        if name.startswith("scores."):
            assert_allclose(ours[name], theirs[name], atol=1e-4)


@each_learner
def test_replay_divides_rewards_by_the_size_of_the_returns_and_reports_them_whole(learner):
    settings = quick("dqn", learner=learner, steps=400, scale_rewards=True)
    result = train(Endless(reward=500.0, terminates=True), settings)
    assert result.metrics[-1]["episode_return"] == result.eval_return == 500
    assert result.metrics[-1]["mean_q"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("algorithm", ["dqn", "ppo", "sac"])
def test_a_resumed_run_is_exact_and_either_learner_goes_on_with_it(algorithm, tmp_path):
    env = "CartPole-v1" if algorithm == "dqn" else "Pendulum-v1"
    settings = normalizing(algorithm, num_envs=2, scale_rewards=True, evaluations=3, eval_max_steps=9)
    with pytest.raises(Interrupted):
        train(env, settings, out=tmp_path, on_progress=lambda r: r["steps"] > 90 and signal.raise_signal(2))
    resumed, whole = train(env, settings, out=tmp_path, resume=True), train(env, settings)
    np.testing.assert_equal(weights_of(resumed.policy), weights_of(whole.policy))
    np.testing.assert_equal(*({**x.metrics[-1], "seconds": 0} for x in (resumed, whole)))

    settings = replace(settings, evaluations=0)
    for steps, learner in [(100, "native"), (200, "torch"), (300, "native")]:
        changed = replace(settings, steps=steps, learner=learner)
        result = train(env, changed, out=tmp_path / "mixed", resume=steps > 100)
        assert statistics(result.policy)[2] == result.steps


def test_start_from_takes_the_statistics_along_and_refuses_the_other_kind():
    settings, env = normalizing("ppo", steps=64), partial(Bandit, NESTED, TWO)
    policy = train(env(), settings).policy
    for start in (policy, policy.to_module()):
        assert statistics(train(env(), settings, start_from=start).policy)[2] == 128
        with pytest.raises(ValueError, match="normalize_observations must be True, got False"):
            train(env(), quick("ppo"), start_from=start)
    with pytest.raises(ValueError, match="normalize_observations must be False, got True"):
        train(env(), settings, start_from=train(env(), quick("ppo", steps=1)).policy)


def test_a_policy_file_without_its_statistics_is_damaged(tmp_path):
    train(Endless(), quick("a2c", steps=8, eval_max_steps=1)).policy.save(path := tmp_path / "policy")
    rewrite(path, normalized=True)
    with pytest.raises(ValueError, match=r"damaged policy file: .*observations\.mean"):
        Policy.load(path)
