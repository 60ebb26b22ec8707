"""The returns in docs/training.md."""

import pytest

from fastrl.agents import A2CSettings, DQNSettings, PPOSettings, train

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.mark.parametrize(
    ("kind", "preset", "env", "goal"),
    [
        (DQNSettings, "default", "CartPole-v1", 475),
        (PPOSettings, "default", "CartPole-v1", 475),
        (A2CSettings, "default", "CartPole-v1", 475),
        (PPOSettings, "default", "Pendulum-v1", -250),
        (DQNSettings, "original", "CartPole-v1", 195),  # the goal of CartPole-v0, which that script played
    ],
)
def test_four_of_five_seeds_reach_the_goal(kind, preset, env, goal):
    results = [train(env, kind.preset(preset, seed=seed)) for seed in range(5)]
    returns = [result.eval_return for result in results]
    print(
        f"\n{kind.algorithm}, {preset}, {env}, {kind.preset(preset).steps:,} steps:",
        *(f"{x:.1f}" for x in returns),
    )
    assert sum(value >= goal for value in returns) >= 4


def test_the_run_of_make_run_reaches_475_with_twenty_seeds(simd):
    returns = [train("CartPole-v1", DQNSettings(seed=seed)).eval_return for seed in range(20)]
    print(f"\ndqn, default, CartPole-v1, {simd}:", *(f"{x:.1f}" for x in returns))
    assert min(returns) >= 475
