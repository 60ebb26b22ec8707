"""Folders of each format version, which must open for ever. `python -m` this module writes today's."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

from fastrl import PrioritizedReplayBuffer, ReplayBuffer, RingBuffer, SequenceBuffer
from fastrl.buffers.folder import FORMAT, LOCK

STORED = Path(__file__).with_name("stored")
NUMBER, PAIR = ((), "int64"), ((2,), "float32")
FIELDS = {"x": NUMBER, "flag": ((), "bool")}
BUFFERS = {
    "ring": (RingBuffer, [FIELDS], {}),
    "replay": (ReplayBuffer, [PAIR, NUMBER], {}),
    "prioritized": (PrioritizedReplayBuffer, [PAIR, NUMBER], {"n_step": 2, "frame_stack": 2, "gamma": 0.5}),
    "sequence": (SequenceBuffer, [FIELDS], {"length": 2, "alpha": 1}),
}


def make(name, path=None):
    kind, arguments, options = BUFFERS[name]
    return kind(5, *arguments, **options, path=path, seed=0)


def add(buffer, start, stop):
    for t in range(start, stop):
        if isinstance(buffer, RingBuffer):
            buffer.add(t, t % 2)
        elif isinstance(buffer, SequenceBuffer):
            buffer.add(t, t % 2, last=t % 4 == 3, priority=t)
        else:
            buffer.add(np.array([t, -t]), t, t, np.array([t + 1, -t - 1]), t % 4 == 3, False)
    return buffer


@pytest.mark.parametrize("version", range(1, FORMAT.version + 1))
@pytest.mark.parametrize("name", BUFFERS)
def test_a_stored_folder_opens_and_goes_on(tmp_path, name, version):
    shutil.copytree(STORED / f"folders-v{version}" / name, tmp_path, dirs_exist_ok=True)
    plain, stored = add(make(name), 0, 7), BUFFERS[name][0].open(tmp_path, seed=0)
    assert_equal(stored.sample(50), plain.sample(50))
    assert_equal(add(stored, 7, 10).sample(50), add(plain, 7, 10).sample(50))
    assert len(make(name, tmp_path)) == 5


if __name__ == "__main__":
    for name in BUFFERS:
        folder = STORED / f"folders-v{FORMAT.version}" / name
        folder.mkdir(parents=True)
        add(make(name, folder), 0, 7).close()
        (folder / LOCK).unlink()
