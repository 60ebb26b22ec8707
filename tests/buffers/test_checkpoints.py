import copy
import enum
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastrl
from fastrl._util.formats import Format
from fastrl.buffers import checkpoint
from tests.buffers.samples import SAMPLES, next_batches, prioritized, replay, ring, vector_rollout

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "buffer.npz"


def through_file(buffer, path):
    buffer.save(path)
    return type(buffer).load(path)


def through_state_dict(buffer, _):
    other = copy.copy(buffer)
    next_batches(other), other.clear()
    assert len(other) == 0
    other.load_state_dict(buffer.state_dict())
    return other


def through_pickle(buffer, _):
    return pickle.loads(pickle.dumps(buffer))


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("route", [through_file, through_state_dict, through_pickle])
def test_a_restored_buffer_gives_the_batches_that_would_have_come(path, sample, route):
    buffer = SAMPLES[sample]()
    next_batches(buffer)
    restored = route(buffer, path)
    assert len(restored) == len(buffer)
    assert next_batches(restored) == next_batches(buffer)


@pytest.mark.parametrize("sample", SAMPLES)
def test_what_version_1_stored_still_opens(sample):
    expected = SAMPLES[sample]()
    from_file = type(expected).load(STORED / f"{sample}-v1.npz")
    from_pickle = pickle.loads((STORED / "all-v1.pickle").read_bytes())[sample]
    assert next_batches(from_file) == next_batches(from_pickle) == next_batches(expected)


def negate_x(old):
    """An upgrade step, to a version 3 that stores x negated, and in which a ring has 9 slots."""
    x = -np.concatenate(list(checkpoint.chunks_of(old.state["rows.x"])))
    settings = old.settings and {**old.settings, "capacity": 9}
    return old._replace(settings=settings, state={**old.state, "rows.x": x})


@pytest.mark.parametrize("route", ["file", "pickle", "state_dict"])
def test_an_older_version_is_upgraded_once_and_a_newer_one_refused(monkeypatch, path, route):
    def stored(buffer):
        buffer.save(path)
        return {"file": path, "pickle": pickle.dumps(buffer), "state_dict": buffer.state_dict()}[route]

    def loaded(content):
        if route != "state_dict":
            return pickle.loads(content) if route == "pickle" else fastrl.RingBuffer.load(content)
        buffer = fastrl.RingBuffer(9, {"x": (2, "float32"), "name": ((), "U2")})
        buffer.load_state_dict(content)
        return buffer

    version_2, expected = stored(ring()), -ring().rows().x
    with monkeypatch.context() as later_release:
        later_release.setattr(checkpoint, "FORMAT", Format("buffer", [*checkpoint.FORMAT.upgrades, negate_x]))
        upgraded = loaded(version_2)
        version_3 = stored(upgraded)
        assert upgraded.capacity == 9
        assert_array_equal([upgraded.rows().x, loaded(version_3).rows().x], [expected] * 2)
    with pytest.raises(ValueError, match="format version 3; this fastrl reads up to version 2"):
        loaded(version_3)


def test_numpy_opens_a_checkpoint_without_pickle(path):
    ring().save(path)
    with np.load(path, allow_pickle=False) as file:
        header = json.loads(file["header.json"])
        oldest = header["numbers"]["seen"] % header["numbers"]["size"]
        assert (header["version"], header["kind"]) == (2, "RingBuffer")
        assert np.roll(file["rows.name"], -oldest).tolist() == ["8", "9", "10", "11", "12"]


def test_a_reservoir_grows_and_shrinks_in_age_order(path):
    buffer = ring("reservoir")
    buffer.save(path)
    larger = fastrl.RingBuffer.load(path, capacity=8)
    larger.add([13, -13], "13")
    assert larger.rows().name.tolist() == [*buffer.rows().name, "13"]
    assert larger.state_dict()["seen"] == 14
    with pytest.warns(UserWarning, match="2 of 5 rows were left out"):
        kept = fastrl.RingBuffer.load(path, capacity=3).rows().x[:, 0].tolist()
    assert kept == [x for x in buffer.rows().x[:, 0] if x in kept]


def test_a_rollout_keeps_its_newest_steps(path):
    buffer = vector_rollout()
    buffer.save(path)
    with pytest.warns(UserWarning, match="left out"):
        assert_array_equal(type(buffer).load(path, capacity=2).raw_advantages, buffer.raw_advantages[1:])


class Tagged(fastrl.RingBuffer):
    def __init__(self, tag):
        super().__init__(3, {"x": ((), "int8")})
        self.tag = tag


def test_a_subclass_and_a_batch_pickle():
    buffer = Tagged("mine")
    buffer.add(4)
    restored, batch = pickle.loads(pickle.dumps((buffer, buffer.rows())))
    assert (type(restored), restored.tag, restored.rows(), batch.x) == (Tagged, "mine", batch, 4)


def rewrite(path, change, compression=zipfile.ZIP_STORED):
    """Edit the members, leaving valid checksums."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def header_with(section=None, **changes):
    def change(members):
        header = json.loads(members["header.json"])
        (header[section] if section else header).update(changes)
        members["header.json"] = json.dumps(header)

    return change


def array_as(name, edit):
    def change(members):
        file = io.BytesIO()
        np.save(file, edit(np.load(io.BytesIO(members[f"{name}.npy"]))))
        members[f"{name}.npy"] = file.getvalue()

    return change


def claim_a_huge_shape(members):
    members["priorities.npy"] = members["priorities.npy"].replace(
        b"(7,), }" + b" " * 11, b"(700000000000,), }"
    )


def test_a_checkpoint_that_was_zipped_again_still_opens(path):
    prioritized().save(path)
    rewrite(path, lambda members: members.update({"__MACOSX/.DS_Store": b"x"}), zipfile.ZIP_DEFLATED)
    assert next_batches(fastrl.PrioritizedReplayBuffer.load(path)) == next_batches(prioritized())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda members: members.pop("header.json"), "no header.json"),
        (lambda members: members.pop("rows.rewards.npy"), "rows.rewards"),
        (lambda members: members.update({"header.json": "[" * 100_000}), "(recursion|Stack overflow)"),
        (header_with(version="1"), "format version '1'"),
        (header_with(kind="CFRBuffer"), "it holds a CFRBuffer"),
        (header_with("settings", capacity=10**14), "capacity 100000000000000 needs"),
        (header_with("settings", n_step=3), "n_step=3"),
        (header_with("numbers", size=10**9, seen=10**9), r"must have shape \(1000000000, 3\)"),
        (header_with("numbers", seen=2**63), "seen'] must be at most"),
        (header_with("numbers", frame_count=10**9), "must have shape"),
        (claim_a_huge_shape, "claims the shape"),
        (array_as("rows.obs", lambda a: a + 1000), "frame numbers below"),
        (array_as("episode_frames", lambda a: a - 1000), "frame numbers below"),
        (array_as("episode_steps", lambda a: a - 9), "counts of steps"),
        (array_as("priorities", lambda a: -a), "priorities'] must hold numbers from 0"),
        (array_as("rng", lambda a: 0 * a), "random generator's state"),
        (array_as("rows.rewards", lambda a: a.astype(object)), "plain values"),
    ],
)
def test_an_altered_file_is_refused_by_name_without_allocating(path, change, message):
    prioritized().save(path)
    rewrite(path, change)
    tracemalloc.start()
    try:
        with pytest.raises((ValueError, MemoryError), match=rf"buffer\.npz.*{message}"):
            fastrl.PrioritizedReplayBuffer.load(path)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_no_truncation_or_flipped_bit_loads_as_other_contents(path):
    prioritized().save(path)
    whole, expected = path.read_bytes(), next_batches(prioritized())
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"buffer\.npz"):
            fastrl.PrioritizedReplayBuffer.load(path)
    refusals = []
    for at in range(0, len(whole), 19):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            assert next_batches(fastrl.PrioritizedReplayBuffer.load(path)) == expected  # a date, say
        except ValueError as error:
            refusals.append("buffer.npz" in str(error))
    assert all(refusals)
    assert len(refusals) > len(whole) / 38


def test_foreign_files_are_refused(path, tmp_path):
    np.savez(path, x=np.zeros(3))
    with pytest.raises(ValueError, match=r"buffer\.npz.*no header"):
        fastrl.RingBuffer.load(path)
    os.mkfifo(tmp_path / "pipe")
    for other in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(OSError, match="regular file"):
            fastrl.RingBuffer.load(other)
        with pytest.raises(OSError, match="regular file"):
            ring().save(other)
    with pytest.raises(FileNotFoundError, match="absent"):
        fastrl.RingBuffer.load(tmp_path / "absent")


def test_a_state_of_another_buffer_is_refused_and_changes_nothing():
    buffer = replay()
    with pytest.raises(ValueError, match="n_step=1, got 2"):
        buffer.load_state_dict(replay(n_step=2).state_dict())
    with pytest.raises(ValueError, match=r"got also.*priorities"):
        buffer.load_state_dict(replay(fastrl.PrioritizedReplayBuffer).state_dict())
    with pytest.raises(TypeError, match="state must be a dict"):
        buffer.load_state_dict(None)
    assert next_batches(buffer) == next_batches(replay())


def test_a_buffer_from_a_missing_device_opens_on_the_cpu(path):
    replay().save(path)
    rewrite(path, header_with("settings", device="cuda:99"))
    with pytest.warns(UserWarning, match="cuda:99"):
        assert fastrl.ReplayBuffer.load(path).sample(1).rewards.device.type == "cpu"


SAVE_PAST_A_SIZE_LIMIT = """
import resource, signal, sys, numpy as np, fastrl
buffer = fastrl.RingBuffer(10**6, {"x": ((), "int64")})
buffer.extend(np.arange(10**6))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
buffer.save(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("handler", "status"), [("SIG_DFL", -signal.SIGXFSZ), ("SIG_IGN", 1)], ids=["killed", "full"]
)
def test_a_save_that_is_killed_or_runs_out_of_space_leaves_the_previous_file(path, handler, status):
    ring().save(path)
    result = subprocess.run(
        [sys.executable, "-c", SAVE_PAST_A_SIZE_LIMIT, path, handler], capture_output=True
    )
    assert result.returncode == status
    assert next_batches(fastrl.RingBuffer.load(path)) == next_batches(ring())
    if handler == "SIG_IGN":
        assert b"OSError" in result.stderr
        assert list(path.parent.iterdir()) == [path]


def test_saving_and_loading_stream_a_large_buffer(path):
    buffer = fastrl.RingBuffer(50_000, {"image": (1000, "uint8")})
    buffer.extend(np.resize(np.arange(251, dtype=np.uint8), (50_000, 1000)))
    tracemalloc.start()  # sees NumPy's and Python's allocations, and not the buffer's own pages
    try:
        loaded = through_file(buffer, path)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()
    assert np.array_equal(loaded.rows().image, buffer.rows().image)


Number, Word = enum.IntEnum("Number", "ONE"), enum.Enum("Word", {"SPEED": "speed"}, type=str)


@pytest.mark.parametrize("key", [np.str_("speed"), Number.ONE, Word.SPEED, np.int64(3)], ids=repr)
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("route", [through_file, through_state_dict, through_pickle])
def test_a_key_that_only_equals_a_plain_one_is_loaded(path, key, shared, route):
    buffer = fastrl.ReplayBuffer(2, {key: {key: ((), int)}}, ((), int), share_observations=shared)
    buffer.add({key: {key: 4}}, 0, 0, {key: {key: 5}}, False, False)
    assert route(buffer, path).sample(1).next_obs[key][key] == 5


@pytest.mark.parametrize("key", [np.str_("speed"), Word.SPEED], ids=repr)
def test_so_is_such_a_name_of_a_field(path, key):
    buffer = fastrl.RingBuffer(2, {key: ((), int)})
    buffer.add(4)
    assert through_file(buffer, path).rows().speed == 4


def test_version_1_loads_though_it_named_parts_by_the_repr_of_such_keys():
    batch = fastrl.ReplayBuffer.load(STORED / "odd_keys-v1.npz").sample(1)
    assert batch.next_obs == {"speed": 4, 1: {"speed": 5}}


def test_a_dtype_that_npy_cannot_name_is_not_saved_as_raw_bytes(path):
    rational = pytest.importorskip("numpy._core._rational_tests").rational  # registered as bfloat16 is
    buffer = fastrl.RingBuffer(2, {"x": ((), rational)})
    for route in (through_file, through_pickle):
        with pytest.raises(TypeError, match=r"dtypes that \.npy can name, got rational"):
            route(buffer, path)
    assert not path.exists()


def test_a_record_of_many_fields_is_loaded(path):
    dtype = np.dtype([(f"field_{number}", "i1") for number in range(800)])
    buffer = fastrl.RingBuffer(2, {"x": ((), dtype)})
    buffer.add(np.ones((), dtype))
    assert_array_equal(through_file(buffer, path).rows().x, np.ones(1, dtype), strict=True)
