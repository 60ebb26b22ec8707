"""Replay buffers. Against Stable-Baselines3, which returns tensors, fastrl returns tensors too."""

from itertools import repeat

import numpy as np
import pytest
from gymnasium import spaces

import fastrl
from fastrl._bench.cases import limits, plain
from fastrl._bench.cases.plain_buffers import NumpyFrames, NumpyPrioritizedReplay, NumpyReplay
from fastrl._bench.rows import BASELINE, BUFFERS, LIMIT, Race

CALLS = 1000
ACTIONS = spaces.Discrete(2)
CARTPOLE = spaces.Box(-5, 5, (4,))
RNG = np.random.default_rng(0)
ADD = Race(BUFFERS, "Add a CartPole transition", peer_targets={"SB3": 20})
PRIORITIZED = Race(
    BUFFERS,
    "Prioritized replay: sample 256 of 1M and update their priorities",
    peer_targets={"cpprb": 10, "Tianshou": 10},
    headline="Prioritized sample and update",
    limit=limits.COPY_FROM_MEMORY,
)
N_STEP = Race(BUFFERS, "3-step returns: sample 256 CartPole transitions of 1M", peer_targets={"SB3": 5})
ATARI = Race(
    BUFFERS,
    "Sample 32 Atari transitions, 4 × 84 × 84, of 20,000",
    peer_targets={"cpprb": 2, "cpprb, compressed": 2, "SB3": 2},
    limit=limits.COPY_FROM_MEMORY,
)


def sb3_buffers():
    return pytest.importorskip("stable_baselines3.common.buffers")


@pytest.mark.parametrize("who", ["fastrl", BASELINE, "SB3"])
@pytest.mark.parametrize("row", [ADD])
def test_add_a_transition(race, row, who):
    obs, next_obs = RNG.random((2, 4), np.float32)
    if who != "SB3":
        buffer = (
            NumpyReplay(100_000, 4) if who == BASELINE else fastrl.ReplayBuffer(100_000, CARTPOLE, ACTIONS)
        )
        a, b, c, d, e, f = obs, 1, 1.0, next_obs, False, False
    else:  # as its own vector environments deliver a step
        buffer = sb3_buffers().ReplayBuffer(100_000, CARTPOLE, ACTIONS, "cpu")
        a, b, c, d, e, f = (
            obs[None],
            next_obs[None],
            np.ones(1, int),
            np.ones(1, "f4"),
            np.zeros(1, bool),
            [{}],
        )

    def add():
        for _ in repeat(None, CALLS):
            buffer.add(a, b, c, d, e, f)

    race(row, who, add, items=CALLS)
    batch = buffer.sample(1)
    sampled = (batch.obs, batch.next_obs) if who != "SB3" else (batch.observations, batch.next_observations)
    np.testing.assert_array_equal(np.vstack(sampled), [obs, next_obs])


def filled(kind, capacity, space, envs=1000, **options):
    """Every reward is 1, and one step in a hundred terminates."""
    buffer = kind(capacity, space, ACTIONS, num_envs=envs, **options)
    obs, zeros = RNG.random((envs, *space.shape), np.float32), np.zeros(envs, bool)
    for _ in range(capacity // envs):
        buffer.add(obs, zeros, ~zeros, obs, RNG.random(envs) < 0.01, zeros)
    return buffer


@pytest.mark.hot_path
@pytest.mark.parametrize("who", ["fastrl", BASELINE, "cpprb", "Tianshou", LIMIT])
@pytest.mark.parametrize("row", [PRIORITIZED])
def test_prioritized(race, sized, row, who):
    """Observations of 33 floats make a transition as large as the other benchmarks' row."""
    capacity, space = sized(1_000_000, 1000), spaces.Box(0, 1, (33,))
    if who == LIMIT:
        race(row, who, limits.copy_from_memory(256 * 280, capacity * 280))
        return
    initial, errors = RNG.uniform(0.1, 5, capacity), RNG.uniform(0.1, 5, 256)
    obs, zeros = np.broadcast_to(np.float32(1), (capacity, 33)), np.zeros(capacity, bool)
    if who in ("fastrl", BASELINE):
        if who == BASELINE:
            buffer = NumpyPrioritizedReplay(capacity, 33)
        else:
            buffer = filled(fastrl.PrioritizedReplayBuffer, capacity, space)
        buffer.update_priorities(np.arange(capacity), initial)

        def step():
            batch = buffer.sample(256, beta=0.4)
            buffer.update_priorities(batch.keys, errors)
            return batch.keys, batch.weights

    elif who == "cpprb":
        fields = {
            "obs": {"shape": 33},
            "next_obs": {"shape": 33},
            "act": {"dtype": int},
            "rew": {},
            "done": {},
        }
        buffer = pytest.importorskip("cpprb").PrioritizedReplayBuffer(capacity, fields, alpha=0.6)
        buffer.add(obs=obs, next_obs=obs, act=zeros, rew=zeros, done=zeros, priorities=initial)

        def step():
            batch = buffer.sample(256, beta=0.4)
            buffer.update_priorities(batch["indexes"], errors)
            return batch["indexes"], batch["weights"]

    else:
        data = pytest.importorskip("tianshou.data")
        obs, next_obs = np.ones((2, capacity, 33), np.float32)
        stored = data.ReplayBuffer.from_data(obs, zeros.astype(int), initial, zeros, zeros, zeros, next_obs)
        buffer = data.PrioritizedReplayBuffer(capacity, alpha=0.6, beta=0.4)
        buffer.set_batch(stored._meta)  # adding a million rows one by one would take minutes
        buffer._size = capacity
        buffer.update_weight(np.arange(capacity), initial)

        def step():
            batch, indices = buffer.sample(256)
            buffer.update_weight(indices, errors)
            return indices, batch.weight

    keys, weights = step()  # while the priorities are known
    expected = initial[keys] ** (-0.6 * 0.4)
    np.testing.assert_allclose(weights / weights.max(), expected / expected.max(), 1e-3)
    race(row, who, step)


@pytest.mark.parametrize("who", ["fastrl", BASELINE, "SB3"])
@pytest.mark.parametrize("row", [N_STEP])
def test_n_step(race, sized, row, who):
    capacity = sized(1_000_000, 20_000)
    if who == "fastrl":
        buffer = filled(fastrl.ReplayBuffer, capacity, CARTPOLE, n_step=3, device="cpu")
    elif who == BASELINE:
        buffer = NumpyReplay(capacity, 4, n_step=3)
        buffer.size, buffer.terminated = capacity, RNG.random(capacity) < 0.01
    else:
        buffer = sb3_buffers().NStepReplayBuffer(capacity, CARTPOLE, ACTIONS, "cpu", n_steps=3)
        for array in (buffer.observations, buffer.next_observations, buffer.actions, buffer.rewards):
            array[...] = 1
        buffer.dones[...], buffer.timeouts[...], buffer.full = RNG.random((capacity, 1)) < 0.01, 0, True
    batch = race(row, who, lambda: buffer.sample(256))
    # With rewards of 1, the return of k steps is (1 - gamma^k) / (1 - gamma).
    np.testing.assert_allclose(batch.rewards, (1 - batch.discounts) / 0.01, 1e-4)
    assert np.median(np.asarray(batch.discounts)) == pytest.approx(0.99**3)


@pytest.mark.parametrize("who", ["fastrl", BASELINE, "cpprb", "cpprb, compressed", "SB3", LIMIT])
@pytest.mark.parametrize("row", [ATARI])
def test_atari_stacks(race, sized, row, who):
    capacity = sized(20_000, 100)
    if who == LIMIT:
        race(row, who, limits.copy_from_memory(32 * 8 * 84 * 84, capacity * 84 * 84))
        return
    frames = RNG.integers(256, size=(104, 84, 84), dtype=np.uint8)
    if who == "fastrl":
        buffer = fastrl.ReplayBuffer(capacity, ((84, 84), "uint8"), ACTIONS, frame_stack=4, device="cpu")
        for t in range(capacity):
            buffer.add(frames[t % 100], 0, 0, frames[t % 100 + 1], t % 100 == 99, False)
    elif who == BASELINE:
        buffer = NumpyFrames(np.resize(frames, (capacity, 84, 84)))
    elif who == "SB3":
        buffer = sb3_buffers().ReplayBuffer(
            capacity, spaces.Box(0, 255, (4, 84, 84), np.uint8), ACTIONS, "cpu"
        )
        buffer.observations[...], buffer.next_observations[...], buffer.full = frames[:4], frames[1:5], True
    else:
        stack = {"shape": (84, 84, 4), "dtype": np.uint8}
        fields = {"obs": stack, "act": {"dtype": int}, "rew": {}, "done": {}}
        cpprb = pytest.importorskip("cpprb")
        if who == "cpprb":
            buffer = cpprb.ReplayBuffer(capacity, fields | {"next_obs": stack})
        else:
            buffer = cpprb.ReplayBuffer(capacity, fields, next_of="obs", stack_compress="obs")
        obs, next_obs = np.moveaxis(frames[:4], 0, -1).copy(), np.moveaxis(frames[1:5], 0, -1).copy()
        for _ in range(capacity):
            buffer.add(obs=obs, next_obs=next_obs, act=0, rew=0, done=0)
    batch = race(row, who, lambda: buffer.sample(32))
    if who.startswith("cpprb"):
        stacks = np.moveaxis(batch["obs"], -1, 1)
    else:
        stacks = batch.observations if who == "SB3" else batch.obs
    assert stacks.shape == (32, 4, 84, 84)
    assert plain.are_rows_of(stacks.reshape(-1, 84, 84), frames)
