"""Sampling 16 windows of 64 steps, after adding a step. Episodes have 500 steps."""

from itertools import cycle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastrl
from fastrl._bench.cases import limits
from fastrl._bench.rows import BASELINE, BUFFERS, LIMIT, Race

WINDOWS, LENGTH, EPISODE = 16, 64, 500
TORCHRL = "TorchRL"
VECTORS = Race(
    BUFFERS,
    "Add a step, and sample 16 sequences of 64 from 1M steps of 96 bytes",
    peer_targets={TORCHRL: 200, BASELINE: 2},
    limit=limits.COPY_FROM_MEMORY,
)
IMAGES = Race(
    BUFFERS,
    "Add a step, and sample 16 sequences of 64 from 50,000 images of 64 by 64 by 3",
    peer_targets={TORCHRL: 8, BASELINE: 1},
    limit=limits.COPY_FROM_MEMORY,
)
SIZES = {VECTORS.work: (1_000_000, (17,), np.float32), IMAGES.work: (50_000, (64, 64, 3), np.uint8)}


def episode(shape, dtype):
    """A step's reward is its number in the episode."""
    rng = np.random.default_rng(0)
    return {
        "obs": rng.integers(256, size=(EPISODE, *shape), dtype=np.uint8).astype(dtype),
        "action": rng.random((EPISODE, 6), np.float32),
        "reward": np.arange(EPISODE, dtype=np.float32),
    }


def ours(capacity, steps):
    fields = {name: (column.shape[1:], column.dtype) for name, column in steps.items()}
    buffer, last = (
        fastrl.SequenceBuffer(capacity, fields, length=LENGTH, seed=0),
        steps["reward"] == EPISODE - 1,
    )
    for _ in range(capacity // EPISODE):
        buffer.extend(**steps, last=last)
    rows = list(zip(*steps.values(), strict=True))

    def add_and_sample(t):
        buffer.add(*rows[t], last=t == EPISODE - 1)
        return buffer.sample(WINDOWS)[:3]

    return add_and_sample


def numpy_take(capacity, steps):
    """An array for each field. It knows no episodes, so its windows run across their ends."""
    columns = [np.concatenate([column] * (capacity // EPISODE)) for column in steps.values()]
    rows, rng, offsets = list(zip(*steps.values(), strict=True)), np.random.default_rng(0), np.arange(LENGTH)

    def add_and_sample(t):
        for column, value in zip(columns, rows[t]):  # noqa: B905
            column[t] = value
        indices = rng.integers(capacity - LENGTH, size=(WINDOWS, 1)) + offsets
        return [column.take(indices, 0) for column in columns]

    return add_and_sample


def torchrl_slices(capacity, steps):
    """Its cache of episodes is on, but each add empties that."""
    data, tensordict = pytest.importorskip("torchrl.data"), pytest.importorskip("tensordict")
    sampler = data.SliceSampler(slice_len=LENGTH, end_key="last", truncated_key=None, cache_values=True)
    buffer = data.ReplayBuffer(
        storage=data.LazyTensorStorage(capacity), sampler=sampler, batch_size=WINDOWS * LENGTH
    )
    block = tensordict.TensorDict(steps | {"last": steps["reward"] == EPISODE - 1}, [EPISODE])
    for _ in range(capacity // EPISODE):
        buffer.extend(block)
    rows = block.unbind(0)

    def add_and_sample(t):
        buffer.add(rows[t])
        batch = buffer.sample()
        return [batch[name].unflatten(0, (WINDOWS, LENGTH)) for name in steps]

    return add_and_sample


@pytest.mark.parametrize("who", ["fastrl", BASELINE, TORCHRL, LIMIT])
@pytest.mark.parametrize("row", [VECTORS, IMAGES])
def test_sequences(race, sized, row, who):
    capacity, shape, dtype = SIZES[row.work]
    capacity, steps = sized(capacity, 3 * EPISODE), episode(shape, dtype)
    step_bytes = sum(column[0].nbytes for column in steps.values())
    limits.skip_unless_free(capacity * step_bytes * (2 if who == "fastrl" else 1))  # ours stays for the turns
    if who == LIMIT:
        race(row, who, limits.copy_from_memory(WINDOWS * LENGTH * step_bytes, capacity * step_bytes))
        return
    add_and_sample = {"fastrl": ours, BASELINE: numpy_take, TORCHRL: torchrl_slices}[who](capacity, steps)
    times = cycle(range(EPISODE))
    obs, actions, rewards = map(np.asarray, race(row, who, lambda: add_and_sample(next(times))))
    numbers = rewards.astype(int)
    expected = numbers[:, :1] + np.arange(LENGTH)
    assert_array_equal(numbers, expected % EPISODE if who == BASELINE else expected)
    assert_array_equal(obs, steps["obs"][numbers], strict=True)
    assert_array_equal(actions, steps["action"][numbers], strict=True)
