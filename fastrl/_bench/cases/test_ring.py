"""Adding and sampling rows of four float32 fields, of 55, 5, 5 and 5 values."""

from types import SimpleNamespace

import numpy as np
import pytest

import fastrl
from fastrl._bench.cases import limits, originals, plain
from fastrl._bench.rows import BASELINE, BUFFERS, LIMIT, ORIGINAL, Race

WIDTHS = {"state": 55, "mask": 5, "regrets": 5, "strategy": 5}
ROW_BYTES = 4 * sum(WIDTHS.values())
EXTEND = Race(BUFFERS, "Add 4,096 rows to 1M", peer_targets={"cpprb": 2.5}, limit=limits.COPY)
SAMPLE = Race(
    BUFFERS,
    "Sample 256 rows of 1M",
    peer_targets={"cpprb": 12},
    headline="Sample 256 rows of 1M",
    limit=limits.COPY_FROM_MEMORY,
)
SAMPLE_LIMIT = Race(
    BUFFERS,
    "Sample 256 rows of 1M, beside the wait for memory",
    limit="A compiled loop that reads one byte of each cache line of as many random rows, and copies nothing",
)
SAMPLE_LARGE = Race(BUFFERS, "Sample 4,096 rows of 10M", peer_targets={"cpprb": 8})
SAMPLE_TENSORS = Race(BUFFERS, "`CFRBuffer`: sample 256 rows of 1M as tensors")


def block(rows):
    """Blocks of different lengths have no row in common."""
    rng = np.random.default_rng(rows)
    return {name: rng.random((rows, width), np.float32) for name, width in WIDTHS.items()}


class NumpyRing:
    """An array for each field. Its capacity is no smaller than a block."""

    def __init__(self, capacity):
        self.columns = {name: np.empty((capacity, width), np.float32) for name, width in WIDTHS.items()}
        self.capacity, self.next, self.rng = capacity, 0, np.random.default_rng(0)

    def extend(self, **rows):
        count = len(rows["state"])
        fits = min(count, self.capacity - self.next)
        for name, column in self.columns.items():
            column[self.next : self.next + fits], column[: count - fits] = (
                rows[name][:fits],
                rows[name][fits:],
            )
        self.next = (self.next + count) % self.capacity

    def sample(self, count):
        indices = self.rng.integers(self.capacity, size=count)
        return {name: column.take(indices, 0) for name, column in self.columns.items()}


def full_buffer(who, capacity):
    """Already full, so that no timed call pays for touching a page for the first time."""
    if who == "cpprb":
        fields = {name: {"shape": width, "dtype": np.float32} for name, width in WIDTHS.items()}
        peer = pytest.importorskip("cpprb").ReplayBuffer(capacity, fields)
        buffer = SimpleNamespace(extend=peer.add, sample=peer.sample, rows=peer.get_all_transitions)
    elif who == BASELINE:
        buffer = NumpyRing(capacity)
    else:
        buffer = fastrl.RingBuffer(capacity, {name: (width, "float32") for name, width in WIDTHS.items()})
    rows = block(10_000)
    for _ in range(capacity // 10_000):
        buffer.extend(**rows)
    return buffer


def field(batch, name):
    return batch[name] if isinstance(batch, dict) else getattr(batch, name)


@pytest.mark.parametrize("who", ["fastrl", BASELINE, "cpprb", LIMIT])
@pytest.mark.parametrize("row", [EXTEND])
def test_extend(race, sized, row, who):
    capacity = sized(1_000_000, 10_000)
    if who == LIMIT:
        race(row, who, limits.copy_to_memory(4096 * ROW_BYTES, capacity * ROW_BYTES))
        return
    buffer, rows = full_buffer(who, capacity), block(4096)
    race(row, who, lambda: buffer.extend(**rows))
    stored = buffer.columns if who == BASELINE else buffer.rows()
    for name, added in rows.items():
        assert all((field(stored, name) == added[index]).all(1).any() for index in (0, -1))


def check_sample(columns, count):
    assert len(columns[0]) == count
    assert plain.are_rows_of(np.hstack(columns), np.hstack(list(block(10_000).values())))


@pytest.mark.hot_path
@pytest.mark.parametrize("who", ["fastrl", BASELINE, "cpprb", LIMIT])
@pytest.mark.parametrize("row", [SAMPLE])
def test_sample(race, sized, row, who):
    capacity = sized(1_000_000, 10_000)
    if who == LIMIT:
        race(row, who, limits.copy_from_memory(256 * ROW_BYTES, capacity * ROW_BYTES))
        return
    buffer = full_buffer(who, capacity)
    batch = race(row, who, lambda: buffer.sample(256))
    check_sample([field(batch, name) for name in WIDTHS], 256)


def touch_rows(rows, state):
    total = 0
    for _ in range(256):
        state[0] = state[0] * 6364136223846793005 + 1
        row = rows[(state[0] >> 33 & 0x7FFFFFFF) * len(rows) >> 31]
        total += row[0] + row[64] + row[128] + row[192] + row[256] + row[ROW_BYTES - 1]
    return total


@pytest.mark.parametrize("who", ["fastrl", BASELINE, LIMIT])
@pytest.mark.parametrize("row", [SAMPLE_LIMIT])
def test_sample_beside_the_latency(race, sized, row, who):
    if who != LIMIT:
        test_sample(race, sized, row, who)
        return
    import numba

    rows, state = np.ones((sized(1_000_000, 10_000), ROW_BYTES), np.uint8), np.ones(1, np.int64)
    touch = numba.njit(touch_rows)
    assert race(row, who, lambda: touch(rows, state)) == 6 * 256


@pytest.mark.parametrize("who", ["fastrl", BASELINE, "cpprb"])
@pytest.mark.parametrize("row", [SAMPLE_LARGE])
def test_sample_of_many(race, sized, row, who):
    capacity = sized(10_000_000, 10_000)
    limits.skip_unless_free(capacity * ROW_BYTES * (2 if who == "fastrl" else 1))  # ours stays for the turns
    buffer = full_buffer(who, capacity)
    batch = race(row, who, lambda: buffer.sample(4096))
    check_sample([field(batch, name) for name in WIDTHS], 4096)


@pytest.mark.parametrize("who", ["fastrl", BASELINE, ORIGINAL])
@pytest.mark.parametrize("row", [SAMPLE_TENSORS])
def test_sample_as_tensors(race, sized, row, who):
    import torch

    capacity = sized(1_000_000, 10_000)
    ring = full_buffer(BASELINE, capacity)
    ring.columns["mask"][...] = 1
    if who == BASELINE:
        batch = race(row, who, lambda: [*map(torch.from_numpy, ring.sample(256).values())])
    else:
        kind = originals.load("cfr_buffer").CFRBuffer if who == ORIGINAL else fastrl.CFRBuffer
        buffer, columns = kind(capacity), map(torch.from_numpy, ring.columns.values())
        state = dict(zip(["info_states", "legal_masks", "regrets", "strategies"], columns, strict=True))
        buffer.load_state_dict(state | {"ptr": 0, "size": capacity})
        batch = race(row, who, lambda: buffer.sample(256))
    assert len(batch[0]) == 256
    assert plain.are_rows_of(batch[0], block(10_000)["state"])
