import json
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

from fastrl.agents import DQNSettings, Policy, PPOSettings
from tests.agents.envs import NESTED
from tests.agents.probes import untrained_policy
from tests.released import RELEASED

VERSION_1 = RELEASED / "policies" / "cartpole.safetensors"


@pytest.fixture(scope="module")
def policy():
    return Policy.load(VERSION_1)


def test_a_version_1_file_still_balances_the_pole(policy):
    env = gym.make("CartPole-v1")
    obs, _ = env.reset(seed=0)
    for _ in range(300):  # random play lasts about 22 steps
        obs, _, terminated, _, _ = env.step(policy.act(obs))
        assert not terminated


def test_loading_and_acting_need_neither_torch_nor_gymnasium():
    code = (
        "import sys; from fastrl.agents import Policy;"
        "action = Policy.load(sys.argv[1]).act([0, 0, 0.1, 1]);"
        "print(action, {'torch', 'gymnasium', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, VERSION_1], text=True) == "1 set()\n"


def test_act_takes_lists_tensors_batches_and_masks(policy):
    right, left = [0, 0, 0.1, 1], [0, 0, -0.1, -1]
    assert (policy.act(right), policy.act(torch.tensor(left)), type(policy.act(right))) == (1, 0, int)
    assert policy.act(np.asfortranarray([right, left, right])).tolist() == [1, 0, 1]
    assert policy.act(np.empty((0, 4))).tolist() == []
    assert policy.act(right, np.array([1, 0], np.int8)) == 0
    assert policy.act([right, right], [[True, False], [False, False]]).tolist() == [0, 1]
    assert pickle.loads(pickle.dumps(policy)).act(right) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0, 0],), r"obs must have shape \(4,\), got \(3,\)"),
        ((7,), r"obs must have shape \(4,\)"),
        (("left",), "obs must hold real numbers"),
        (([0, 0, 0, np.nan],), "obs must be finite"),
        (([0, 0, 0, 0], [True]), r"action_mask must have shape \(2,\)"),
        (([0, 0, 0, 0], [0, 2]), "action_mask must hold"),
    ],
)
def test_act_refuses_what_does_not_fit(policy, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        policy.act(*arguments)


def test_observations_are_flattened_as_gymnasium_does():
    policy = untrained_policy(PPOSettings(hidden=()), NESTED, spaces.Box(-np.inf, np.inf, (20,)))
    NESTED.seed(0)
    obs = NESTED.sample()
    means, _ = policy.to_module()(torch.from_numpy(spaces.flatten(NESTED, obs)).float()[None])
    assert_allclose(policy.act(obs), means[0].detach(), atol=1e-5)
    with pytest.raises(ValueError, match=r"obs\['a'\]\[0\] must be in \[-1, 1\], got 2"):
        policy.act(obs | {"a": (2, [0, 1])})
    with pytest.raises(ValueError, match="obs must have the entry 'a'"):
        policy.act({})


@pytest.mark.parametrize(
    ("settings", "observation_space", "action_space"),
    [
        (DQNSettings(), NESTED, spaces.Discrete(4, start=3)),
        (DQNSettings(architecture="candidates"), spaces.Box(-1, 1, (4, 2)), spaces.Discrete(4)),
        (PPOSettings(architecture="candidates", hidden=()), spaces.Box(-1, 1, (4, 2)), spaces.Discrete(4)),
        (PPOSettings(), spaces.Discrete(5), spaces.Box(-np.inf, 0.001, (2, 3), np.float64)),
    ],
)
def test_a_saved_policy_acts_as_before(settings, observation_space, action_space, tmp_path):
    policy = untrained_policy(settings, observation_space, action_space)
    policy.save(tmp_path / "policy")
    loaded = Policy.load(tmp_path / "policy")
    batch_space = gym.vector.utils.batch_space(observation_space, 30)
    batch_space.seed(0)
    batch = batch_space.sample()
    actions = loaded.act(batch)
    assert_array_equal(actions, policy.act(batch), strict=True)
    for obs, action in zip(gym.vector.utils.iterate(batch_space, batch), actions, strict=True):
        assert action_space.contains(loaded.act(obs))
        assert loaded.act(obs) == pytest.approx(action, abs=1e-6)


def test_a_failed_save_leaves_the_old_file(policy, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    (tmp_path / "policy").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        policy.save(tmp_path / "policy")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_every_cut_or_altered_file_is_refused_by_name(tmp_path):
    whole, path = VERSION_1.read_bytes(), tmp_path / "hurt"
    for at in range(0, len(whole), 3):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(content)
            with pytest.raises(ValueError, match="hurt"):
                Policy.load(path)


def test_foreign_newer_and_missing_files_are_refused_by_name(tmp_path):
    path, weights = tmp_path / "other", {"x": np.zeros(1)}
    for content in (pickle.dumps(weights), safetensors.numpy.save(weights)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="other' is not a fastrl policy file"):
            Policy.load(path)
    safetensors.numpy.save_file(weights, path, {"fastrl.policy": json.dumps({"version": 99})})
    with pytest.raises(ValueError, match="other' has policy format version 99; this fastrl reads"):
        Policy.load(path)
    with pytest.raises(FileNotFoundError, match=r"policy\.safetensors"):
        Policy.load(tmp_path)
