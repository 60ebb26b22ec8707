"""An exported policy gives, under onnxruntime, the actions of `act`."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch import nn

from fastrl.agents import Policy, train
from tests.agents.envs import NESTED, Bandit, Dials, Shop
from tests.agents.helpers import quick
from tests.experiments.envs import like_pong
from tests.golden.envs import MaskedCorridor
from tests.released import RELEASED, cases

DTYPES = {
    "tensor(float)": np.float32,
    "tensor(int64)": np.int64,
    "tensor(uint8)": np.uint8,
    "tensor(bool)": bool,
}
BOX = spaces.Box(np.array([[-0.1, 50, -3]]), np.array([[0.1, 90, 3]]), dtype=np.float64)
CAMERA = spaces.Dict(picture=spaces.Box(0, 255, (4, 4), np.uint8), joints=spaces.Box(5, 6, (2,)))
NORMALIZED = {"normalize_observations": True}


def exported(policy, folder):
    """The model, as a function like `act`."""
    policy.export(path := folder / "policy.onnx")
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def act(obs, action_mask=None):
        feed = {}
        for each in session.get_inputs():
            value = {"obs": obs, "action_mask": action_mask}
            for key in each.name.split("."):
                value = value[int(key) if key.isdigit() else key]
            feed[each.name] = np.asarray(value, DTYPES[each.type])
        return session.run(["action"], feed)[0]

    act.inputs = [each.name for each in session.get_inputs()]
    return act


def assert_agrees(policy, env, folder, masked=False):
    act, space = exported(policy, folder), env.observation_space
    if policy.frame_stack > 1:
        space = batch_space(space, policy.frame_stack)
    for count in (1, 40):
        obs = batch_space(space, count)
        obs.seed(count)
        obs = obs.sample()
        mask = np.random.default_rng(0).random((count, env.action_space.n)) < 0.4 if masked else None
        expected = policy.act(obs, mask)
        np.testing.assert_allclose(act(obs, mask), expected, rtol=1e-4, atol=1e-5, strict=True)
    return expected


BUILT_IN = [path for path in cases.policy_files(RELEASED) if "module" not in path.stem]


@pytest.mark.parametrize("path", BUILT_IN, ids=lambda path: path.stem)
def test_released_policies(path, tmp_path):
    assert_agrees(Policy.load(path), cases.agent_of(path).env(), tmp_path)


@pytest.mark.parametrize(
    ("algorithm", "observations", "actions", "changes"),
    [
        ("dqn", spaces.Discrete(7, start=-2), spaces.Discrete(4, start=5), {}),
        ("dqn", NESTED, spaces.Discrete(5), {"frame_stack": 3, "activation": "tanh"}),
        ("dqn", spaces.Box(0, 255, (36, 40, 3), np.uint8), spaces.Discrete(9), {"architecture": "cnn"}),
        ("a2c", spaces.Box(-9, 9, (2, 3), np.float64), spaces.Discrete(6, dtype=np.int16), {"hidden": ()}),
        ("ppo", NESTED, BOX, {}),
        ("ppo", spaces.Box(-9, 9), spaces.Box(-np.inf, np.inf, ()), {}),
        ("sac", NESTED, BOX, {}),
        (
            "sac",
            spaces.Dict(a=spaces.Box(0, 1, (2, 5, 4)), b=spaces.Discrete(3)),
            BOX,
            {"architecture": "cnn"},
        ),
        ("ppo", NESTED, BOX, NORMALIZED),
        ("dqn", spaces.Box(30_000, 30_002, (3,)), spaces.Discrete(5), NORMALIZED | {"frame_stack": 2}),
        (
            "a2c",
            CAMERA,
            spaces.MultiDiscrete([[3, 2]], start=[[4, -1]]),
            NORMALIZED | {"architecture": "cnn"},
        ),
        ("td3", spaces.Box(-9, 9, (3,)), spaces.Box(-2, 2, (2,)), {}),
    ],
)
def test_each_head_and_kind_of_space(algorithm, observations, actions, changes, tmp_path):
    env, settings = Bandit(observations, actions), quick(algorithm, steps=8, init="orthogonal", **changes)
    assert len(np.unique(assert_agrees(train(env, settings).policy, env, tmp_path))) > 1


@pytest.mark.parametrize("architecture", ["mlp", "candidates"])
def test_masks_and_any_number_of_candidates(architecture, tmp_path):
    policy = train(Shop(), quick("dqn", steps=40, architecture=architecture, **NORMALIZED)).policy
    assert_agrees(policy, Shop(), tmp_path, masked=True)
    act = exported(policy, tmp_path)
    assert act.inputs == ["obs", "action_mask"]
    if architecture == "candidates":
        obs, mask = np.random.default_rng(0).normal(size=(20, 9, 2)), np.ones((20, 9), bool)
        assert np.array_equal(act(obs, mask), policy.act(obs, mask))


def test_normalisation_frame_stacks_and_masks_together(tmp_path):
    env = MaskedCorridor()
    train(env, quick("dqn", steps=80, frame_stack=3, **NORMALIZED)).policy.save(tmp_path / "policy")
    assert_agrees(policy := Policy.load(tmp_path / "policy"), env, tmp_path, masked=True)
    assert exported(policy, tmp_path).inputs[-1] == "action_mask"


def test_each_entry_of_a_multi_discrete_has_its_own_mask(tmp_path):
    policy = train(Dials(), quick("a2c", steps=8)).policy
    obs, mask = np.ones((40, 1), np.float32), np.random.default_rng(0).random((40, 5)) < 0.4
    assert np.array_equal(exported(policy, tmp_path)(obs, mask), policy.act(obs, mask))


def test_the_blank_frames_of_ataris_stacks_are_replaced(tmp_path):
    settings = quick("dqn", steps=1, buffer_size=8, frame_stack=3, eval_max_steps=1, init="orthogonal")
    policy = train("ALE/Pong-v5", settings, eval_env=like_pong()).policy
    obs = np.random.default_rng(0).integers(0, 255, (40, 3, 84, 84), np.uint8)
    obs[:30, 0] = obs[:15, 1] = obs[:2] = 0
    assert np.array_equal(exported(policy, tmp_path)(obs), policy.act(obs))


def test_a_mean_of_5_is_clipped_to_a_box_of_2(tmp_path):
    actor, critic = nn.Linear(3, 1), nn.Linear(3, 1)
    nn.init.zeros_(actor.weight), nn.init.constant_(actor.bias, 5)
    start = nn.ModuleList([actor, critic])
    policy = train("Pendulum-v1", quick("ppo", steps=1, hidden=()), start_from=start).policy
    obs = np.zeros((1, 3), np.float32)
    assert exported(policy, tmp_path)(obs).tolist() == policy.act(obs).tolist() == [[2.0]]


class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))

    def forward(self, obs):
        outputs = self.layers(obs.reshape(len(obs), 3))
        return outputs[:, :1], outputs[:, 1]


class Branching(nn.Linear):
    def forward(self, obs):
        return super().forward(obs if obs.sum() > 0 else -obs)


def test_a_users_module_is_exported_as_it_acts_or_refused(tmp_path):
    torch.manual_seed(0)
    policy = train(
        "Pendulum-v1", quick("a2c", steps=16, eval_max_steps=1, **NORMALIZED), network=Own().double()
    ).policy
    assert_agrees(policy, gym.make("Pendulum-v1"), tmp_path)
    policy = train("CartPole-v1", quick("dqn", steps=1, eval_max_steps=1), network=Branching(4, 2)).policy
    with pytest.raises(ValueError, match="cannot export the policy's module"):
        policy.export(tmp_path / "no.onnx")
    assert not (tmp_path / "no.onnx").exists()


def test_the_command(fastrl, refusal, monkeypatch):
    run = RELEASED / "folders" / "gaussian.native"
    assert fastrl(f"export {run} a.onnx") == (0, "Wrote a.onnx\n", "")
    Policy.load(run).export("b.onnx")
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()
    assert "must end in .onnx" in refusal(f"export {run} policy.safetensors")
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "needs onnx: run pip install '.[onnx]'" in refusal(f"export {run} c.onnx")
