"""Real SB3 models, which must learn the same weights with our classes as with its own."""

from contextlib import closing
from functools import partial

import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

from fastrl.integrations.sb3 import ReplayBuffer, RolloutBuffer, VecEnv
from tests.integrations.same import assert_same
from tests.integrations.toys import Noise

pytestmark = pytest.mark.filterwarnings("ignore:`n_steps=.*` is ignored")
REPLAY = {"buffer_size": 30, "learning_starts": 10, "batch_size": 16, "train_freq": 3}
SETTINGS = {
    DQN: REPLAY,
    SAC: REPLAY,
    TD3: REPLAY,
    PPO: {"n_steps": 12, "batch_size": 12, "n_epochs": 2},
    A2C: {},
}


def build(algorithm, env, ours, **settings):
    if ours and algorithm in (PPO, A2C):
        settings["rollout_buffer_class"] = RolloutBuffer
    elif ours:
        settings["replay_buffer_class"] = ReplayBuffer
    policy = "MlpPolicy" if env.observation_space.shape is not None else "MultiInputPolicy"
    settings = {"seed": 0, "policy_kwargs": {"net_arch": [8]}, **SETTINGS[algorithm], **settings}
    return algorithm(policy, env, device="cpu", **settings)


def noise(algorithm, obs, ours, normalized=False):
    kind = {"vec_env_cls": VecEnv, "vec_env_kwargs": {"backend": "thread", "workers": 1}} if ours else {}
    envs = make_vec_env(partial(Noise, obs, "discrete" if algorithm in (DQN, A2C) else "box"), 2, **kind)
    keys = ["position"] if obs == "dict" else None
    return closing(VecNormalize(envs, norm_obs_keys=keys, clip_reward=1) if normalized else envs)


def weights(model):
    return {name: value.clone() for name, value in model.policy.state_dict().items()}


def trained(algorithm, obs, ours, normalized=False, **settings):
    with noise(algorithm, obs, ours, normalized) as envs:
        model = build(algorithm, envs, ours, **settings)
        before = weights(model)
        after = weights(model.learn(72))
    assert any(not torch.equal(before[name], after[name]) for name in before)
    return after, [(episode["r"], episode["l"]) for episode in model.ep_info_buffer]


@pytest.mark.parametrize(("obs", "normalized"), [("box", False), ("box", True), ("dict", True)])
@pytest.mark.parametrize("algorithm", SETTINGS)
def test_a_seed_gives_the_weights_that_it_gives_without_us(algorithm, obs, normalized):
    ours, theirs = (trained(algorithm, obs, ours, normalized) for ours in (True, False))
    assert_same(ours[0], theirs[0], 1e-5 if algorithm in (PPO, A2C) else 0)
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-4)


@pytest.mark.parametrize("algorithm", [DQN, SAC])
def test_the_models_n_steps_and_gamma_are_used(algorithm):
    ours, theirs = (trained(algorithm, "box", ours, True, n_steps=3, gamma=0.7)[0] for ours in (True, False))
    assert_same(ours, theirs, 1e-5)


def test_n_steps_reach_a_subclass_and_may_not_contradict_the_models():
    class Own(ReplayBuffer):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)

    make = partial(build, DQN, DummyVecEnv([Noise]), False, replay_buffer_class=Own, gamma=0.5)
    for settings in ({"n_steps": 3}, {"replay_buffer_kwargs": {"n_steps": 3}}):
        buffer = make(**settings).replay_buffer
        assert (buffer.n_steps, buffer.gamma) == (3, 0.5)
    with pytest.raises(ValueError, match="must be the model's, 3, got 2"):
        make(n_steps=3, replay_buffer_kwargs={"n_steps": 2})


def test_images_kept_once_train_and_a_second_run_spoils_no_transition():
    with noise(DQN, "image", True) as envs:
        settings = REPLAY | {"buffer_size": 200, "optimize_memory_usage": True}
        model = DQN("CnnPolicy", envs, replay_buffer_class=ReplayBuffer, seed=0, device="cpu", **settings)
        model.learn(18)
        rows = np.arange(model.replay_buffer.size()).repeat(8)
        np.random.seed(0)
        before = model.replay_buffer._get_samples(rows)
        with pytest.warns(UserWarning, match="last trajectory"):
            model.learn(18)
    np.random.seed(0)
    assert_same(model.replay_buffer._get_samples(rows), before)


@pytest.mark.parametrize(("algorithm", "settings"), [(DQN, {"n_steps": 3}), (SAC, {}), (PPO, {})])
def test_models_and_replay_buffers_are_saved_loaded_and_trained_on(tmp_path, algorithm, settings):
    with noise(algorithm, "dict", True) as envs:
        model = build(algorithm, envs, True, **settings).learn(48)
        model.save(tmp_path / "model")
        loaded = algorithm.load(tmp_path / "model", envs, device="cpu")
        assert_same(weights(loaded), weights(model))
        if algorithm is PPO:
            assert type(loaded.rollout_buffer) is RolloutBuffer
        else:
            assert type(loaded.replay_buffer) is ReplayBuffer
            assert loaded.replay_buffer.n_steps == settings.get("n_steps", 1)
            model.save_replay_buffer(tmp_path / "buffer")
            loaded.load_replay_buffer(tmp_path / "buffer")
            batches = []
            for each in (loaded, model):
                np.random.seed(0)
                batches.append(each.replay_buffer.sample(64))
            assert_same(*batches)
        assert loaded.learn(24, reset_num_timesteps=False).num_timesteps == 72


def test_a_time_limit_is_bootstrapped_once():
    envs = VecMonitor(VecEnv("CartPole-v1", 2, max_episode_steps=1))
    model = build(A2C, envs, True, gamma=0.5, learning_rate=0)
    model.policy.value_net.weight.data.zero_()
    model.policy.value_net.bias.data.fill_(10)
    assert_same(model.learn(10).rollout_buffer.returns, np.full((5, 2), 1 + 0.5 * 10, np.float32))
    assert [episode["l"] for episode in model.ep_info_buffer] == [1] * 10
