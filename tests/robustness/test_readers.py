import gzip
from functools import partial

import numpy as np
import pytest

import fastrl
from fastrl import agents, levels, optical
from fastrl.agents import cfr
from tests.optical.test_formats import JSON
from tests.robustness.fuzzers import FUZZERS, STORED_CFR_POLICY, STORED_POLICY, TESTS, fuzz

STORED_BUFFERS = TESTS / "buffers" / "stored"
# Each reader, and a file that it opens.
READERS = {
    "level": (levels.read_levels, b"-o--g-\nXXXXXX\nXXXXXX\n"),
    "topology": (optical.Topology.read, JSON.encode()),
    "ring": (fastrl.RingBuffer.load, (STORED_BUFFERS / "ring-v1.npz").read_bytes()),
    "replay": (fastrl.ReplayBuffer.load, (STORED_BUFFERS / "replay-v1.npz").read_bytes()),
    "policy": (agents.Policy.load, STORED_POLICY.read_bytes()),
    "cfr_policy": (partial(cfr.AveragePolicy.load, game="kuhn_poker"), STORED_CFR_POLICY.read_bytes()),
}


@pytest.mark.parametrize("name", READERS)
def test_a_file_that_is_cut_short_or_of_another_kind_is_refused_by_name(name, tmp_path):
    (read, good), path = READERS[name], tmp_path / "some.file"
    cut = [good[:length] for length in (0, len(good) // 2, len(good) - 3)]
    others = [data for other, (_, data) in READERS.items() if other != name]
    for data in [*cut, *others, gzip.compress(good), bytes(1000), np.random.default_rng(0).bytes(1000)]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=r"some\.file"):
            read(path)
    path.write_bytes(good)
    assert read(path) is not None


@pytest.mark.parametrize("name", FUZZERS)
def test_a_file_changed_at_random_is_refused_by_name_or_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = {"run": 12, "level": 40}.get(name, 80)
    assert 0 < fuzz(name, examples) < examples
