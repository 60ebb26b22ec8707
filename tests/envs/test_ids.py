"""Ids that have only a `vector_entry_point`."""

import gymnasium
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.envs.registration import EnvSpec

import fastrl
from tests.parallel.toys import assert_same


@pytest.fixture(autouse=True)
def batched(monkeypatch):
    def make(num_envs, max_episode_steps=9, **ignored):
        return CartPoleVectorEnv(num_envs, max_episode_steps)

    monkeypatch.setitem(gymnasium.registry, "Batched-v0", EnvSpec("Batched-v0", vector_entry_point=make))


@pytest.mark.parametrize("name", ["Batched-v0", "Batched", "gymnasium.envs:Batched-v0"])
def test_a_vector_entry_point_is_used_where_there_is_no_other(name):
    ours = fastrl.make_vec(name, 5, workers=2, max_episode_steps=3, autoreset_mode="NextStep")
    assert (ours.num_envs, ours.max_episode_steps, ours.spec.id) == (5, 3, "Batched-v0")
    assert_same(ours.reset(seed=0), gymnasium.make_vec("Batched-v0", 5).reset(seed=0))


@pytest.mark.parametrize(("name", "value"), [("backend", "process"), ("autoreset_mode", "SameStep")])
def test_an_option_that_it_does_not_follow_is_refused(name, value):
    with pytest.raises(ValueError, match=f"{name}.*Batched-v0"):
        fastrl.make_vec("Batched-v0", 2, **{name: value})
