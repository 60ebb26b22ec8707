"""Evaluation changes nothing about training, and its figure is that of the plain environment."""

import math
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils import EzPickle
from gymnasium.vector import SyncVectorEnv
from numpy.testing import assert_equal

import fastrl
from fastrl.agents import train
from tests.agents.envs import Bandit, Chain, Endless
from tests.agents.helpers import ALGORITHMS, quick


class Walk(gym.Env):
    """Episodes of 45 steps from a random start, whose reward depends on the state and the action."""

    observation_space = spaces.Box(0, 50, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.state = {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state.update(start=self.np_random.random(), age=0)
        return np.float32([self.state["start"]]), {}

    def step(self, action):
        self.state["age"] += 1
        start, age = self.state.values()
        return np.float32([start + age]), start * action, age == 45, False, {}


class Locked(Walk):
    def __init__(self):
        self.state, self.lock = {}, threading.Lock()


class OnOneSimulator(Walk):
    state = {}  # noqa: RUF012

    def __init__(self):
        pass


class MadeAnew(Walk, EzPickle):
    def __init__(self):
        self.state = {}
        EzPickle.__init__(self)


def last_row(env, algorithm, evaluations, **options):
    settings = quick(algorithm, steps=270, evaluations=evaluations, eval_episodes=1)
    rows = train(env, settings, **options).metrics
    assert {row["episode_length"] for row in rows if row["episode_length"] > 0} == {45}
    assert sum(row["eval_return"] >= 0 for row in rows) >= min(evaluations, 1)
    return {name: rows[-1][name] for name in ("steps", "episodes", "loss", "value_loss") if name in rows[-1]}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "make",
    [
        Walk,
        Locked,
        OnOneSimulator,
        MadeAnew,
        lambda: SyncVectorEnv([Walk] * 2),
        lambda: SyncVectorEnv([Locked] * 2),
    ],
)
def test_training_is_the_same_with_and_without_evaluations_in_its_environment(make, algorithm):
    assert_equal(last_row(make(), algorithm, 9), last_row(make(), algorithm, 0))


@pytest.mark.parametrize("kind", [Walk, Locked])
@pytest.mark.parametrize("wrap", [gym.Wrapper, lambda env: SyncVectorEnv([lambda: env])])
def test_a_wrapper_of_the_training_environment_is_known_as_that(kind, wrap):
    env = kind()
    assert_equal(last_row(env, "dqn", 9, eval_env=wrap(env)), last_row(kind(), "dqn", 0))


def test_stop_return_works_wherever_evaluations_can_happen_during_the_run():
    settings = quick("dqn", steps=400, evaluations=40, eval_episodes=1, stop_return=0)
    assert train(Locked(), settings).steps == 48  # the first update after the episode that ends at 45
    assert train(fastrl.make_vec("CartPole-v1", 2), settings).steps == 10
    with pytest.raises(ValueError, match="stop_return needs an eval_env"):
        train(SyncVectorEnv([Locked] * 2), settings)


@pytest.mark.parametrize("count", [6, 64])
def test_each_evaluation_environment_plays_as_many_episodes(count):
    eval_env = SyncVectorEnv([lambda r=r: Endless(2.0 * (2 * r >= count), True) for r in range(count)])
    result = train(Endless(terminates=True), quick("a2c", steps=8, evaluations=1), eval_env=eval_env)
    assert result.eval_return == result.metrics[-1]["eval_return"] == 1


@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "NormalizeReward"])
@pytest.mark.parametrize("where", ["single", "inside", "outside", "workers"])
def test_running_statistics_that_the_policy_would_lack_are_refused(wrapper, where):
    def make():
        return wrappers.TimeLimit(getattr(wrappers, wrapper)(Endless()), 8)

    env = {
        "single": make,
        "inside": lambda: SyncVectorEnv([make] * 2),
        "outside": lambda: getattr(wrappers.vector, wrapper)(SyncVectorEnv([Endless] * 2)),
        "workers": lambda: fastrl.parallel.WorkerVectorEnv([make] * 2, backend="thread"),
    }[where]()
    with pytest.raises(ValueError, match=f"must not be under {wrapper}"):
        train(env, quick("ppo"))
    env.close()


def test_rewards_may_be_normalised_in_training_alone():
    plain, other = (wrappers.TimeLimit(Endless(20.0), 8) for _ in range(2))
    assert train(wrappers.NormalizeReward(other), quick("ppo"), eval_env=plain).eval_return == 160


def test_an_evaluation_that_shows_nan_is_refused():
    eval_env = wrappers.TransformObservation(
        Chain(), lambda obs: obs * (math.nan if obs[0] == 1 else 1), None
    )
    with pytest.raises(ValueError, match=r"eval_env \(Chain\) must give finite observations, got nan"):
        train(Chain(), quick("a2c", steps=8), eval_env=eval_env)


def test_evaluation_reads_the_parts_of_a_dict_by_key():
    def env(keys):
        space = spaces.Dict([(key, spaces.Discrete(2)) for key in keys])
        return Bandit(space, spaces.Discrete(2), lambda obs, action: float(action == obs["x"]))

    assert train(env("xyz"), quick("dqn", steps=600), eval_env=env("zyx")).eval_return == 1


def test_an_evaluation_without_the_masks_of_training_is_refused_at_once():
    class Unmasked(Chain):
        def _show(self):
            return self.obs, {}

    with pytest.raises(ValueError, match=r"eval_env \(Unmasked\) must give info\['action_mask'\]"):
        train(Chain(), quick("a2c", steps=10**9), eval_env=Unmasked())
