import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common import buffers
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from fastrl.integrations.sb3 import ReplayBuffer, RolloutBuffer
from tests.integrations.same import assert_same
from tests.integrations.toys import ACTIONS, OBSERVATIONS, Noise

STORED = Path(__file__).parent / "stored"
KINDS = list(zip(OBSERVATIONS, ACTIONS, strict=True))
BOX, CHOICE = OBSERVATIONS["box"], ACTIONS["discrete"]


def played(obs_kind, action_kind, n_envs, steps):
    """Steps as SB3 gives them to a replay buffer."""
    envs = DummyVecEnv([partial(Noise, obs_kind, action_kind)] * n_envs)
    envs.seed(0)
    envs.action_space.seed(0)
    obs = envs.reset()
    for _ in range(steps):
        actions = np.array([envs.action_space.sample() for _ in range(n_envs)])
        new_obs, rewards, dones, infos = envs.step(actions)
        next_obs = pickle.loads(pickle.dumps(new_obs))
        for env in np.flatnonzero(dones):
            final = infos[env]["terminal_observation"]
            for key in final if obs_kind == "dict" else ():
                next_obs[key][env] = final[key]
            if obs_kind != "dict":
                next_obs[env] = final
        yield obs, next_obs, actions, rewards, dones, infos
        obs = new_obs


def sampled(buffer, env=None):
    np.random.seed(1)
    return buffer.sample(48, env)


def assert_same_batches(ours, theirs, steps, env=None, tolerance=0.0):
    for step in steps:
        ours.add(*step)
        theirs.add(*pickle.loads(pickle.dumps(step)))  # SB3 reshapes the entries of a dict in place
        assert (ours.pos, ours.full, ours.size()) == (theirs.pos, theirs.full, theirs.size())
        assert_same(sampled(ours, env), sampled(theirs, env), tolerance)


@pytest.mark.parametrize(("n_envs", "timeouts"), [(1, True), (3, True), (2, False)])
@pytest.mark.parametrize(("obs", "action"), KINDS)
def test_replay_gives_sb3s_batches_and_arrays(obs, action, n_envs, timeouts):
    arguments = (20, OBSERVATIONS[obs], ACTIONS[action], "cpu", n_envs, False, timeouts)
    ours = ReplayBuffer(*arguments)
    theirs = (buffers.DictReplayBuffer if obs == "dict" else buffers.ReplayBuffer)(*arguments)
    assert_same_batches(ours, theirs, played(obs, action, n_envs, 30))
    for name in ("observations", "next_observations", "actions", "rewards", "dones", "timeouts"):
        assert_same(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize(("n_steps", "n_envs", "size"), [(2, 1, 11), (4, 3, 20), (6, 2, 8)])
def test_n_step_returns_are_sb3s_even_where_each_reward_is_clipped(n_steps, n_envs, size, normalized):
    env = VecNormalize(DummyVecEnv([Noise]), clip_reward=0.5) if normalized else None
    if normalized:
        env.obs_rms.mean += 0.25
        env.ret_rms.var *= 4
    ours, theirs = (
        kind(size, BOX, CHOICE, "cpu", n_envs, n_steps=n_steps, gamma=0.9)
        for kind in (ReplayBuffer, buffers.NStepReplayBuffer)
    )
    assert_same_batches(ours, theirs, played("box", "discrete", n_envs, 40), env, 1e-5)


@pytest.mark.parametrize("gamma", [0.5, 1])
def test_a_normalised_return_ends_at_a_reset_that_no_flag_announced(gamma):
    env = VecNormalize(DummyVecEnv([Noise]), norm_obs=False, epsilon=0)
    buffer = ReplayBuffer(4, BOX, CHOICE, "cpu", n_steps=3, gamma=gamma)
    for obs, reward in [(0, 9), (1, 1), (2, 2), (7, 4), (8, 8)]:
        buffer.add(np.full((1, 3), obs), np.full((1, 3), obs + 1), [0], [reward], [False], [{}])
    assert set(sampled(buffer, env).rewards.ravel().tolist()) == {1 + 2 * gamma, 2, 4 + 8 * gamma, 8}


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (spaces.Discrete(3), [0, 2], [-1, 3, 2**40]),
        (spaces.Discrete(3, start=5), [0, 7], [-1, 8]),
        (spaces.MultiDiscrete([2, 5], np.int32), [[1, 4]], [[2, 0]]),
    ],
)
def test_a_discrete_action_must_be_one_of_its_space(space, good, bad):
    ours, theirs = (kind(4, BOX, space, "cpu") for kind in (ReplayBuffer, buffers.ReplayBuffer))
    obs = np.zeros((1, 3))
    assert_same_batches(ours, theirs, [(obs, obs, np.array([action]), [0], [False], [{}]) for action in good])
    assert_same(ours.actions, theirs.actions)
    for action in bad:
        with pytest.raises(ValueError, match=r"action\[0\] must hold integers from"):
            ours.add(obs, obs, np.array([action]), [0], [False], [{}])
    assert ours.size() == len(good)


@pytest.mark.parametrize("n_steps", [1, 3])
@pytest.mark.parametrize("obs", ["image", "dict"])
def test_observations_kept_once_give_the_same_transitions(obs, n_steps):
    shared, plain = (
        ReplayBuffer(16, OBSERVATIONS[obs], CHOICE, "cpu", 2, once, n_steps=n_steps) for once in (True, False)
    )
    for step in played(obs, "discrete", 2, 30):
        batches = []
        for buffer in (shared, plain):
            buffer.add(*step)
            np.random.seed(0)
            # Through the method that SB3 has buffers implement: its `sample` skips a row when sharing.
            batches.append(buffer._get_samples(np.arange(buffer.size()).repeat(4)))
        assert_same(*batches)
    assert not hasattr(shared, "observations")


def stored_buffer():
    buffer = ReplayBuffer(8, OBSERVATIONS["dict"], CHOICE, "cpu", 2, True, n_steps=2, gamma=0.5)
    for t in range(5):
        obs, next_obs = (
            {"position": np.full((2, 2), n / 8), "mode": np.array([0, 2]), "bits": np.ones((2, 2), np.int8)}
            for n in (t, t + 1)
        )
        buffer.add(obs, next_obs, [0, 1], [t, -t], [False, t == 2], [{}, {"TimeLimit.truncated": t == 2}])
    return buffer


def test_a_saved_buffer_of_version_1_opens():
    saved = (STORED / "sb3-replay-v1.pkl").read_bytes()
    assert b"sb3._" not in saved
    assert_same(sampled(pickle.loads(saved)), sampled(stored_buffer()))
    env = VecNormalize(DummyVecEnv([partial(Noise, "dict")]), norm_obs=False, clip_reward=3)
    assert_same(sampled(pickle.loads(saved), env), sampled(stored_buffer(), env))


def test_a_saved_buffer_of_a_later_version_is_refused():
    buffer = stored_buffer()
    with pytest.raises(ValueError, match="format version 3; this fastrl reads up to version 2"):
        buffer.__setstate__(buffer.__getstate__() | {"version": 3})


def test_a_refused_step_leaves_the_replay_buffer_as_it_was():
    buffer = ReplayBuffer(8, BOX, CHOICE, "cpu", 2)
    obs, next_obs, action, reward, done, infos = next(played("box", "discrete", 2, 1))
    for step, message in [
        ((obs[:, :2], next_obs, action, reward, done, infos), "obs must have shape"),
        ((obs, next_obs, [0, 1, 2], reward, done, infos), "action must have shape"),
        ((obs, next_obs, action, [0, np.nan], done, infos), r"reward\[1\] must hold finite"),
        ((obs, next_obs, action, reward, [True], infos), "done must have shape"),
        ((obs, next_obs, action, reward, [True, True], [{}]), "infos must have 2 entries"),
    ]:
        with pytest.raises(ValueError, match=message):
            buffer.add(*step)
    assert buffer.size() == 0
    buffer.add(obs, next_obs, action, reward, done, infos)
    with pytest.raises(ValueError, match="read-only"):
        buffer.rewards[0] = 1
    buffer.reset()
    with pytest.raises(ValueError, match="empty buffer"):
        buffer.sample(1)


@pytest.mark.parametrize(("name", "value"), [("n_steps", 2), ("gamma", 0.5)])
def test_what_stored_returns_depend_on_cannot_be_assigned(name, value):
    with pytest.raises(AttributeError, match=f"{name} cannot change"):
        setattr(ReplayBuffer(8, BOX, CHOICE, "cpu", n_steps=3), name, value)


def test_a_buffer_is_emptied_through_pos_and_full_as_sb3s_is():
    ours, theirs = (kind(4, BOX, CHOICE, "cpu") for kind in (ReplayBuffer, buffers.ReplayBuffer))
    steps = list(played("box", "discrete", 1, 9))
    assert_same_batches(ours, theirs, steps[:6])
    ours.pos, ours.full = theirs.pos, theirs.full = 0, False
    assert_same_batches(ours, theirs, steps[6:])
    ours.pos = 1
    with pytest.raises(ValueError, match=r"pos and full must stay \(3, False\)"):
        ours.add(*steps[0])


def fill(buffer, obs_kind, action_kind):
    buffer.reset()
    numbers, starts = torch.Generator().manual_seed(0), np.ones(buffer.n_envs, bool)
    for obs, _, action, reward, dones, _ in played(obs_kind, action_kind, buffer.n_envs, buffer.buffer_size):
        value, log_prob = torch.randn(2, buffer.n_envs, generator=numbers)
        buffer.add(obs, action, reward, starts, value[:, None], log_prob)
        starts = dones
    buffer.rewards += 1  # as a callback that adds a bonus would
    buffer.compute_returns_and_advantage(value[:, None] + 1, dones)
    buffer.advantages = buffer.advantages * 2


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize(("obs", "action"), KINDS)
def test_rollouts_give_sb3s_advantages_and_batches(obs, action, n_envs):
    arguments = (17, OBSERVATIONS[obs], ACTIONS[action], "cpu", 0.8, 0.9, n_envs)
    ours = RolloutBuffer(*arguments)
    theirs = (buffers.DictRolloutBuffer if obs == "dict" else buffers.RolloutBuffer)(*arguments)
    for batch_size in (7, None):
        for buffer in (ours, theirs):
            fill(buffer, obs, action)
        assert_same(ours.actions, theirs.actions)
        for name in ("observations", "episode_starts", "values", "log_probs", "advantages", "returns"):
            assert_same(getattr(ours, name), getattr(theirs, name), 1e-5)
        epochs = []
        for buffer in (pickle.loads(pickle.dumps(ours)), theirs):
            np.random.seed(0)
            epochs.append([*buffer.get(batch_size), *buffer.get(batch_size), buffer.sample(3)])
        assert_same(*epochs, 1e-5)


@pytest.mark.parametrize(
    ("space", "action"),
    [
        (spaces.MultiDiscrete([4, 4]), [3, 1]),
        (spaces.MultiBinary(2), np.float32([1, 0])),
        (spaces.Box(-1, 1, (2,), np.float64), [0.1, 1 / 3]),
        (spaces.Box(-1, 1, (2,), np.float16), np.float32([0.1, 1 / 3])),
        (spaces.Box(-5, 5, (2,), np.int32), np.float32([1.7, -2.2])),
    ],
)
def test_rollout_actions_have_the_dtype_of_their_space_and_batches_float32(space, action):
    results = []
    for kind in (RolloutBuffer, buffers.RolloutBuffer):
        buffer = kind(1, BOX, space, "cpu")
        buffer.add(np.zeros((1, 3)), np.array([action]), [1.0], [True], torch.ones(1, 1), torch.ones(1))
        buffer.observations = buffer.observations + 1
        buffer.compute_returns_and_advantage(torch.ones(1), np.array([True]))
        results.append([buffer.actions.copy(), next(buffer.get())])
    assert_same(*results)


def test_a_rollout_must_be_full_to_give_batches_and_takes_no_more():
    buffer = RolloutBuffer(1, BOX, CHOICE, "cpu")
    with pytest.raises(ValueError, match="must hold all 1 steps, got 0"):
        next(buffer.get())
    step = (np.zeros((1, 3)), np.array([1]), [1.0], [True], torch.ones(1, 1), torch.tensor(-1.0))
    buffer.add(*step)
    with pytest.raises(ValueError, match="is full"):
        buffer.add(*step)
    assert buffer.pos == 1
