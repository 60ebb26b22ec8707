"""DQN with priorities, n-step returns, shared observations, frame stacks, Dict observations and images."""

import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FrameStackObservation
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from fastrl import PrioritizedReplayBuffer, ReplayBuffer
from fastrl.agents import DQNSettings, Policy, PPOSettings, train
from tests.agents.envs import NESTED, Bandit, Counter, Endless, Recall
from tests.agents.files import buffer_in
from tests.agents.helpers import quick
from tests.agents.probes import record_inputs, untrained_policy

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize(
    "options",
    [{"frame_stack": 3, "n_step": 3, "prioritized": True}, {"n_step": 4, "share_observations": True}],
)
def test_stacks_and_returns_stay_inside_their_episode(mode, options, tmp_path):
    env = Counter() if mode is None else SyncVectorEnv([Counter] * 2, autoreset_mode=mode)
    torch.manual_seed(0)
    settings = quick("dqn", steps=64, gamma=0.5, buffer_size=40, batch_size=8, **options)
    depth = settings.frame_stack
    in_losses, elsewhere = record_inputs(network := nn.Sequential(nn.Flatten(), nn.Linear(depth * 12, 2)))
    train(env, settings, network=network, out=tmp_path)
    first = (env if mode is None else env.envs[0]).first  # copies count alike

    def stack_at(number):
        return [max(number - back, first[number]) for back in reversed(range(depth))]

    rows = np.concatenate(in_losses + elsewhere).reshape(-1, depth, 12)
    assert_array_equal(rows[:, :, 2], rows[:, :, 0] % 2)
    assert_array_equal(rows[:, :, 3], rows[:, :, 0] % 256)
    for numbers in rows[:, :, 0].astype(int).tolist():
        ignored = mode is AutoresetMode.NEXT_STEP and numbers[-1] == first[numbers[-1]] + 5
        assert ignored or numbers == stack_at(numbers[-1])

    batch = buffer_in(tmp_path, PrioritizedReplayBuffer if settings.prioritized else ReplayBuffer).sample(500)
    stacks = (
        next(iter(x.values())).reshape(-1, depth).astype(int).tolist() for x in (batch.obs, batch.next_obs)
    )
    spans = set()
    for obs, next_obs, reward, discount in zip(*stacks, batch.rewards, batch.discounts, strict=True):
        start, end = obs[-1], next_obs[-1]
        assert (obs, next_obs, first[start]) == (stack_at(start), stack_at(end), first[end])
        assert reward == sum((start + i) * 0.5**i for i in range(end - start))
        assert discount == 0.5 ** (end - start)
        spans.add(end - start)
    assert spans == set(range(1, settings.n_step + 1))


def test_errors_become_priorities(tmp_path):
    train("CartPole-v1", quick("dqn", steps=60, prioritized=True, alpha=0.9), out=tmp_path)
    state = buffer_in(tmp_path, PrioritizedReplayBuffer).state_dict()
    assert state["alpha"] == 0.9
    assert len(set(state["priorities"])) > 40


def test_dict_observations_are_stored_in_small_dtypes(tmp_path):
    train(Counter(), quick("dqn", steps=10), out=tmp_path)
    stored = buffer_in(tmp_path).sample(1).obs
    assert [leaf.dtype for leaf in stored.values()] == [np.float32, np.int64, np.uint8]


def test_nested_observations_come_back_whole_from_the_buffer():
    shown = []
    env = Bandit(NESTED, spaces.Discrete(2), lambda obs, _: shown.append(spaces.flatten(NESTED, obs)) or 0.0)
    updates, _ = record_inputs(network := nn.Linear(spaces.flatdim(NESTED), 2))
    train(env, quick("dqn", steps=36, batch_size=1000), network=network)
    assert set(map(tuple, updates[0])) == set(map(tuple, np.float32(shown[:36])))


def test_a_stack_of_images_is_learnt_from_and_the_saved_policy_acts_on_one(tmp_path):
    settings = quick("dqn", steps=400, architecture="cnn", frame_stack=2, batch_size=32, learning_rate=0.01)
    assert train(Recall(), settings, out=tmp_path).eval_return == 1
    assert buffer_in(tmp_path).sample(1).obs.dtype == np.uint8
    policy = Policy.load(tmp_path)
    env = FrameStackObservation(Recall(), policy.frame_stack)
    for seed in range(6):
        env.reset(seed=seed)
        assert env.step(policy.act(env.step(0)[0]))[1] == 1
    with pytest.raises(ValueError, match=r"stack of the last 2 observations.*FrameStackObservation"):
        policy.act(Recall().reset()[0])


def test_a_policy_takes_stacks_of_dict_observations_alone_or_in_batches():
    policy = untrained_policy(DQNSettings(frame_stack=3), Counter.observation_space, spaces.Discrete(9))
    stacks = SyncVectorEnv([lambda: FrameStackObservation(Counter(), 3)] * 3).reset()[0]
    action = policy.act({name: leaf[0] for name, leaf in stacks.items()})
    assert policy.act(stacks).tolist() == [action] * 3


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (spaces.Box(0, 255, (40, 45), np.uint8), quick("dqn", frame_stack=2, buffer_size=8, dueling=False)),
        (spaces.Box(0, 255, (7, 5, 3), np.uint8), quick("dqn", frame_stack=2, buffer_size=8, dueling=False)),
        (spaces.Box(-1, 1, (2, 5, 6)), PPOSettings()),
        (
            spaces.Dict(a=spaces.Discrete(3), b=spaces.MultiBinary((4, 4)), c=spaces.Box(0, 1, (3, 5, 5))),
            quick("dqn", frame_stack=2, buffer_size=8, dueling=False, init="glorot"),
        ),
    ],
)
def test_a_policys_convolutions_rank_actions_as_torchs_do(space, settings):
    policy = untrained_policy(replace(settings, architecture="cnn"), space, spaces.Discrete(12))
    space.seed(0)
    frames = [space.sample() for _ in range(policy.frame_stack)]
    if isinstance(space, spaces.Dict):
        obs = {name: np.stack([frame[name] for frame in frames]) for name in space}
        inputs = np.stack([spaces.flatten(space, frame) for frame in frames])
    else:
        obs = inputs = np.stack(frames) if policy.frame_stack > 1 else frames[0]
    output = policy.to_module()(torch.from_numpy(inputs).float()[None])
    allowed = np.ones(12, bool)
    for best in (output[0] if isinstance(settings, PPOSettings) else output)[0].argsort(descending=True):
        assert policy.act(obs, allowed) == best
        allowed[best] = False


def test_frames_and_colours_become_the_channels_of_a_scaled_image():
    settings = DQNSettings(architecture="cnn", frame_stack=2, hidden=(), dueling=False)
    network = untrained_policy(
        settings, spaces.Box(0, 255, (7, 5, 3), np.uint8), spaces.Discrete(2)
    ).to_module()
    plain = nn.Sequential(nn.Conv2d(6, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 5 * 3, 2))
    names = {"0": "images.0.0", "3": "scores.0"}
    plain.load_state_dict({key: network.state_dict()[names[key[0]] + key[1:]] for key in plain.state_dict()})
    stacks = 255 * torch.rand(4, 2, 7, 5, 3)
    images = torch.cat([stacks[:, 0], stacks[:, 1]], 3).movedim(3, 1) / 255
    assert_allclose(network(stacks).detach(), plain(images).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"architecture": "cnn"}, r"'cnn' needs an image of at least 3 × 3, got shape \(1,\)"),
        ({"prioritized": True, "replace": False}, "prioritized sampling needs replace"),
        ({"n_step": 0}, "n_step must be"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        train(Endless(), quick("dqn", **options))


def test_pong_trains_at_about_one_frame_a_transition(tmp_path):
    pytest.importorskip("ale_py")
    settings = DQNSettings.preset(
        "atari",
        steps=208,
        learning_starts=200,
        buffer_size=1000,
        hidden=(16,),
        evaluations=0,
        eval_max_steps=2,
    )
    result = train("ALE/Pong-v5", settings, eval_env=Blank(), out=tmp_path)
    assert np.isfinite(result.metrics[-1]["loss"])
    assert next(tmp_path.glob("checkpoint/buffer-*.npz")).stat().st_size / 208 < 7300
    obs, _ = gym.make_vec("ALE/Pong-v5", 1).reset(seed=0)
    assert Policy.load(tmp_path).act(obs)[0] in range(6)


class Blank(Recall):
    """Spares the test twenty loadings of the game."""

    observation_space = spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = spaces.Discrete(6)

    def reset(self, **_):
        return np.zeros((84, 84), np.uint8), {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


def test_atari_without_its_package_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(ImportError, match=r"ALE/Pong-v5 needs ale_py.*\[atari\]"):
        train("ALE/Pong-v5", quick("dqn"))
