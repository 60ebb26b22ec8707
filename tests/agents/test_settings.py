import pytest

from fastrl.agents import A2CSettings, DQNSettings, PPOSettings


def test_exploration_ends_exactly_at_its_floor():
    settings = DQNSettings.preset("original")
    rates = [settings.epsilon_at(steps) for steps in range(128, 10_000, 5)]
    assert rates[:3] == [1, 0.995, 0.995**2]
    assert min(rates) == rates[-1] == 0.01


def test_the_linear_schedules():
    settings = DQNSettings(
        steps=1000, learning_starts=0, epsilon_fraction=0.5, epsilon_end=0.2, learning_rate=1
    )
    assert [settings.epsilon_at(steps) for steps in (0, 250, 500, 999)] == pytest.approx([1, 0.6, 0.2, 0.2])
    assert [settings.learning_rate_at(steps) for steps in (0, 250, 1001)] == [1, 0.75, 0]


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
