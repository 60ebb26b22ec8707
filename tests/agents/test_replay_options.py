"""DQN with priorities, n-step returns, shared observations, frame stacks, Dict observations and images."""

import sys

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
from fastrl._util.extras import MissingExtraError
from fastrl.agents import DQNSettings, Policy, PPOSettings, train
from fastrl.agents._spaces import Observations
from tests.agents.envs import Counter, Endless, Recall
from tests.agents.helpers import LEARNERS, learner_for, quick, spy_on_learner
from tests.agents.test_learners import BOX, two_action_learner
from tests.agents.test_policy import NESTED


def spy(monkeypatch, owner, name):
    """The (arguments, keywords) of every call of a method."""
    calls, original = [], getattr(owner, name)

    def method(self, *arguments, **keywords):
        calls.append((arguments, keywords))
        return original(self, *arguments, **keywords)

    monkeypatch.setattr(owner, name, method)
    return calls


def saved_buffer(out, kind=ReplayBuffer):
    return kind.load(next(out.glob("checkpoint/buffer-*.npz")))


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize(
    "options",
    [
        {"frame_stack": 3, "n_step": 3, "prioritized": True},
        {"frame_stack": 2, "architecture": "cnn"},
        {"n_step": 4, "share_observations": True},
    ],
)
def test_stacks_and_returns_stay_inside_their_episode(mode, options, monkeypatch):
    """Evaluations borrow the environment, and so cut episodes short without a flag."""
    learnt, acted = spy_on_learner(monkeypatch, "learn"), spy_on_learner(monkeypatch, "act")
    evaluated = spy(monkeypatch, Policy, "_choose")
    env = Counter() if mode is None else SyncVectorEnv([Counter] * 2, autoreset_mode=mode)
    settings = quick("dqn", steps=120, gamma=0.5, buffer_size=50, evaluations=7, eval_episodes=1, **options)
    train(env, settings)
    first = (env if mode is None else env.envs[0]).first  # copies count alike
    depth = settings.frame_stack

    def numbers_in(rows):
        """The number of each frame, with which its other leaves must agree."""
        rows = rows.reshape(len(rows), depth, 12)
        numbers = rows[:, :, 0].astype(int)
        assert_array_equal(rows[:, :, 2], numbers % 2)
        assert_array_equal(rows[:, :, 3], numbers % 256)
        return numbers

    def stack_at(number):
        return [max(number - back, first[number]) for back in reversed(range(depth))]

    for rows in acted + [arguments[0] for arguments, _ in evaluated]:
        for numbers in numbers_in(rows).tolist():
            ignored = mode is AutoresetMode.NEXT_STEP and numbers[-1] == first[numbers[-1]] + 5
            assert ignored or numbers == stack_at(numbers[-1])
    spans = set()
    for batch in learnt:
        stacks = numbers_in(batch.obs).tolist(), numbers_in(batch.next_obs).tolist()
        for obs, next_obs, reward, discount in zip(*stacks, batch.rewards, batch.discounts, strict=True):
            start, end = obs[-1], next_obs[-1]
            assert (obs, next_obs, first[start]) == (stack_at(start), stack_at(end), first[end])
            assert reward == sum((start + i) * 0.5**i for i in range(end - start))
            assert discount == 0.5 ** (end - start)
            spans.add(end - start)
    assert spans == set(range(1, settings.n_step + 1))


@pytest.mark.parametrize("learner", LEARNERS)
def test_importance_weights_scale_each_rows_loss(learner):
    buffer = ReplayBuffer(2, BOX, spaces.Discrete(2), extra_fields={"weight": ((), "float32")})
    buffer.add(np.zeros(6), 0, 4, np.zeros(6), True, False, weight=1)
    buffer.add(np.zeros(6), 1, 3, np.zeros(6), True, False, weight=0.25)
    batch = buffer.sample(2, replace=False)
    batch = type("Batch", (), batch._asdict() | {"weights": batch.weight})
    loss, errors = two_action_learner(learner=learner).learn(batch, 0.1)
    assert loss == pytest.approx((3**2 + 0.25 * 2**2) / 2)
    assert_array_equal(errors, np.where(batch.actions, 2, 3))


def test_beta_rises_to_1_and_errors_become_priorities(monkeypatch, tmp_path):
    sampled = spy(monkeypatch, PrioritizedReplayBuffer, "sample")
    train("CartPole-v1", quick("dqn", prioritized=True, alpha=0.9, beta=0.5), out=tmp_path)
    assert_allclose([keywords["beta"] for _, keywords in sampled], 0.5 + np.arange(35, 200, 4) / 400)
    state = saved_buffer(tmp_path, PrioritizedReplayBuffer).state_dict()
    assert state["alpha"] == 0.9
    assert len(set(state["priorities"])) > 100


def test_dict_observations_are_stored_in_small_dtypes_and_come_back_whole(tmp_path):
    observations, batch_space = Observations.of(NESTED), gym.vector.utils.batch_space(NESTED, 9)
    batch_space.seed(0)
    rows = observations.many(batch_space.sample(), 9)
    assert_array_equal(observations.unpack(observations.pack(rows)), rows, strict=True)
    train(Counter(), quick("dqn", steps=10), out=tmp_path)
    stored = saved_buffer(tmp_path).sample(1).obs
    assert [leaf.dtype for leaf in stored.values()] == [np.float32, np.int64, np.uint8]


def test_a_stack_of_images_is_learnt_from_and_the_saved_policy_acts_on_one(tmp_path):
    settings = quick("dqn", steps=400, architecture="cnn", frame_stack=2, batch_size=32, learning_rate=0.01)
    assert train(Recall(), settings, out=tmp_path).eval_return == 1
    assert saved_buffer(tmp_path).sample(1).obs.dtype == np.uint8
    policy = Policy.load(tmp_path)
    env = FrameStackObservation(Recall(), policy.frame_stack)
    for seed in range(6):
        env.reset(seed=seed)
        assert env.step(policy.act(env.step(0)[0]))[1] == 1
    with pytest.raises(ValueError, match=r"stack of the last 2 observations.*FrameStackObservation"):
        policy.act(Recall().reset()[0])


def test_a_policy_takes_stacks_of_dict_observations_alone_or_in_batches():
    policy = learner_for(DQNSettings(frame_stack=3), Counter.observation_space, spaces.Discrete(9)).policy()
    stacks = SyncVectorEnv([lambda: FrameStackObservation(Counter(), 3)] * 3).reset()[0]
    action = policy.act({name: leaf[0] for name, leaf in stacks.items()})
    assert policy.act(stacks).tolist() == [action] * 3


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (spaces.Box(0, 255, (40, 45), np.uint8), DQNSettings(frame_stack=2, dueling=False)),
        (spaces.Box(0, 255, (7, 5, 3), np.uint8), DQNSettings(frame_stack=2, dueling=False)),
        (spaces.Box(-1, 1, (2, 5, 6)), PPOSettings()),
        (
            spaces.Dict(a=spaces.Discrete(3), b=spaces.MultiBinary((4, 4)), c=spaces.Box(0, 1, (3, 5, 5))),
            DQNSettings(frame_stack=2, dueling=False, init="glorot"),
        ),
    ],
)
def test_convolutions_in_numpy_match_torchs(space, settings):
    learner = learner_for(
        type(settings)(**vars(settings) | {"architecture": "cnn"}), space, spaces.Discrete(3)
    )
    policy = learner.policy()
    rows = np.random.default_rng(0).integers(0, 256, (5, *policy._architecture.input_shape), np.uint8)
    output = learner.network(torch.from_numpy(rows).float())
    expected = output[0] if isinstance(settings, PPOSettings) else output
    assert_allclose(policy._scores(rows), expected.detach(), rtol=1e-3, atol=1e-3)


def test_frames_and_colours_become_the_channels_of_a_scaled_image():
    settings = DQNSettings(architecture="cnn", frame_stack=2, hidden=(), dueling=False)
    network = learner_for(settings, spaces.Box(0, 255, (7, 5, 3), np.uint8), spaces.Discrete(2)).network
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
    with pytest.raises(MissingExtraError, match=r"ALE/Pong-v5 needs ale_py.*\[atari\]"):
        train("ALE/Pong-v5", quick("dqn"))
