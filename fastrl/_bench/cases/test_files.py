"""Sampling a buffer in files whose pages are cached. The rows are those of `test_ring.py`."""

import shutil

import numpy as np
import pytest

import fastrl
from fastrl._bench.cases import limits
from fastrl._bench.cases.test_ring import ROW_BYTES, WIDTHS, block, check_sample, field, full_buffer
from fastrl._bench.rows import BASELINE, BUFFERS, Race

IN_MEMORY, TORCHRL = "fastrl in memory", "TorchRL"
SAMPLE = Race(BUFFERS, "Sample 256 rows of 1M in files", peer_targets={IN_MEMORY: 0.6, TORCHRL: 20})


@pytest.fixture
def folder(tmp_path):
    """Removed at once, for its size. A file that is mapped stays until it is let go."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def filled(buffer, capacity, rows):
    for _ in range(capacity // 10_000):
        buffer.extend(**rows) if isinstance(rows, dict) else buffer.extend(rows)
    return buffer


def sampler(who, capacity, folder):
    rows = block(10_000)
    if who == TORCHRL:
        data, tensordict = pytest.importorskip("torchrl.data"), pytest.importorskip("tensordict")
        peer = data.ReplayBuffer(storage=data.LazyMemmapStorage(capacity, scratch_dir=folder), batch_size=256)
        filled(peer, capacity, tensordict.TensorDict(rows, [10_000]))
        return lambda: dict(peer.sample().items())
    if who == BASELINE:
        buffer = full_buffer(BASELINE, 0)
        buffer.capacity = capacity
        for name, width in WIDTHS.items():
            buffer.columns[name] = np.asarray(np.memmap(folder / name, "f4", "w+", shape=(capacity, width)))
    else:
        fields = {name: (width, "float32") for name, width in WIDTHS.items()}
        buffer = fastrl.RingBuffer(capacity, fields, path=None if who == IN_MEMORY else folder)
    filled(buffer, capacity, rows)
    return lambda: buffer.sample(256)


@pytest.mark.parametrize("who", ["fastrl", BASELINE, IN_MEMORY, TORCHRL])
@pytest.mark.parametrize("row", [SAMPLE])
def test_sample_in_files(race, sized, folder, row, who):
    capacity = sized(1_000_000, 10_000)
    limits.skip_unless_free(2 * capacity * ROW_BYTES)
    batch = race(row, who, sampler(who, capacity, folder))
    check_sample([np.asarray(field(batch, name)) for name in WIDTHS], 256)
