from dataclasses import replace

import pytest
from gymnasium import spaces

from fastrl.agents import A2CSettings, DQNSettings, PPOSettings, train
from tests.agents.envs import Bandit, Chain
from tests.agents.files import weights_of
from tests.agents.helpers import quick


def epsilons(**changes):
    """The exploration rate of each step after `learning_starts`, in a run of 100 steps."""
    settings = quick("dqn", steps=100, learning_starts=10, train_every=1, **changes)
    return [row["epsilon"] for row in train(Chain(), settings).metrics[10:]]


def test_exploration_decays_to_exactly_its_floor():
    rates = epsilons(epsilon_decay=0.5, target_every=5, epsilon_end=0.1)
    assert rates == [1] * 5 + [0.5] * 5 + [0.25] * 5 + [0.125] * 5 + [0.1] * 70


def test_exploration_falls_linearly_over_a_part_of_the_run():
    rates = epsilons(epsilon_fraction=0.5, epsilon_end=0.2)
    assert rates == pytest.approx([max(1 - 0.8 * step / 50, 0.2) for step in range(10, 100)])


@pytest.mark.parametrize(("anneal", "total"), [(True, 1 + 0.75 + 0.5 + 0.25), (False, 4)])
def test_the_learning_rate_falls_linearly_to_0(anneal, total):
    """While its gradient hardly changes, Adam moves a weight by the learning rate in each of four updates."""
    env = Bandit(spaces.Discrete(1), spaces.Discrete(2), lambda *_: 1000.0)
    settings = quick("a2c", steps=32, learning_rate=0.01, anneal=anneal, hidden=(), max_grad_norm=0)
    policy = train(env, replace(settings, scale_rewards=False)).policy
    assert weights_of(policy)["value.0.bias"] == pytest.approx([0.01 * total], rel=1e-3)


def test_changes_override_a_preset():
    settings = DQNSettings.preset("original", batch_size=64, hidden=[8])
    assert (settings.gamma, settings.batch_size, settings.hidden) == (0.95, 64, (8,))


def test_the_sb3_presets_are_that_librarys_defaults():
    sb3 = pytest.importorskip("stable_baselines3")
    ours, theirs = DQNSettings.preset("sb3"), sb3.DQN("MlpPolicy", "CartPole-v1")
    for name in ("learning_rate", "gamma", "batch_size", "buffer_size", "learning_starts", "max_grad_norm"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert (ours.train_every, ours.updates) == (theirs.train_freq.frequency, theirs.gradient_steps)
    assert (ours.target_every, list(ours.hidden)) == (theirs.target_update_interval, theirs.policy.net_arch)
    ours, theirs = PPOSettings.preset("sb3"), sb3.PPO("MlpPolicy", "CartPole-v1")
    for name in ("learning_rate", "gamma", "batch_size", "max_grad_norm"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert (ours.rollout_steps, ours.epochs, ours.lam) == (theirs.n_steps, theirs.n_epochs, theirs.gae_lambda)
    assert list(ours.hidden) == theirs.policy.net_arch["pi"] == theirs.policy.net_arch["vf"]


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        (DQNSettings, {"steps": 0}, "steps must be at least 1, got 0"),
        (DQNSettings, {"steps": 1.5}, "steps must be an integer"),
        (DQNSettings, {"gamma": 1.5}, r"gamma must be in \[0, 1\]"),
        (DQNSettings, {"epsilon_start": 0.01}, "epsilon_end must be at most epsilon_start"),
        (DQNSettings, {"replace": False, "learning_starts": 5}, "batch_size must fit"),
        (PPOSettings, {"learning_rate": float("nan")}, "learning_rate must be finite"),
        (PPOSettings, {"clip": 0}, "clip must be above 0"),
        (PPOSettings, {"hidden": 64}, "hidden must be layer widths"),
        (PPOSettings, {"hidden": (64, 0)}, "each width in hidden must be at least 1"),
        (A2CSettings, {"activation": "gelu"}, "activation must be one of 'relu', 'tanh'"),
        (A2CSettings, {"stop_return": 1, "evaluations": 0}, "stop_return needs evaluations"),
    ],
)
def test_a_bad_setting_is_refused_by_name(kind, changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kind(**changes)
