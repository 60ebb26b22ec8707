"""The "sb3" presets against the installed Stable-Baselines3, since every comparison with it rests on them."""

import pytest

from fastrl.agents import DQNSettings, PPOSettings


def default_model(algorithm):
    return getattr(pytest.importorskip("stable_baselines3"), algorithm)(
        "MlpPolicy", "CartPole-v1", device="cpu"
    )


def assert_same_optimizer_and_layers(ours, theirs, layers):
    adam = theirs.policy.optimizer.defaults
    assert (ours.learning_rate_at(ours.steps), ours.adam_eps) == (adam["lr"], adam["eps"])
    assert (ours.gamma, ours.batch_size, ours.max_grad_norm) == (
        theirs.gamma,
        theirs.batch_size,
        theirs.max_grad_norm,
    )
    assert ours.hidden == tuple(layer.out_features for layer in layers[::2])
    assert {ours.activation} == {type(layer).__name__.lower() for layer in layers[1::2]}


def test_the_dqn_preset_has_the_defaults_of_sb3():
    ours, theirs = DQNSettings.preset("sb3"), default_model("DQN")
    assert_same_optimizer_and_layers(ours, theirs, theirs.q_net.q_net[:-1])
    assert (ours.buffer_size, ours.learning_starts, ours.n_step, ours.target_every, 1) == (
        theirs.buffer_size, theirs.learning_starts, theirs.n_steps, theirs.target_update_interval, theirs.tau,
    )  # fmt: skip
    assert (ours.train_every, ours.updates) == (theirs.train_freq.frequency, theirs.gradient_steps)
    for steps in (100, 5000, 10_000, 50_000):
        assert ours.epsilon_at(steps) == pytest.approx(theirs.exploration_schedule(1 - steps / ours.steps))


def test_the_ppo_preset_has_the_defaults_of_sb3():
    ours, theirs = PPOSettings.preset("sb3"), default_model("PPO")
    for layers in theirs.policy.mlp_extractor.children():
        assert_same_optimizer_and_layers(ours, theirs, layers)
    assert (ours.rollout_steps, ours.epochs, ours.lam, ours.clip, ours.value_coef, ours.entropy_coef) == (
        theirs.n_steps, theirs.n_epochs, theirs.gae_lambda, theirs.clip_range(1), theirs.vf_coef,
        theirs.ent_coef,
    )  # fmt: skip
    assert (ours.log_std, ours.init == "orthogonal") == (theirs.policy.log_std_init, theirs.policy.ortho_init)
