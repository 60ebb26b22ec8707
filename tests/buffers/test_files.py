"""Buffers in files, in one process: opening, closing, checkpoints, and damaged folders."""

import copy
import json
import os
import pickle
import shutil
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

from fastrl import RingBuffer

FIELDS = {"x": ((), "int64"), "y": ((3,), "float32")}
DATA, HEADER = "buffer.bin", "buffer.json"


def fill(buffer, count, start=0):
    numbers = np.arange(start, start + count)
    buffer.extend(numbers, np.repeat(numbers[:, None], 3, 1))
    return buffer


@pytest.fixture
def folder(tmp_path):
    fill(RingBuffer(10, FIELDS, path=tmp_path / "buffer"), 13).close()
    return tmp_path / "buffer"


@pytest.mark.parametrize("eviction", ["fifo", "reservoir"])
def test_it_keeps_and_draws_the_rows_that_a_buffer_in_memory_does(tmp_path, eviction):
    ours, plain = (RingBuffer(50, FIELDS, eviction=eviction, seed=3, path=path) for path in (tmp_path, None))
    for count in (20, 30, 1, 400):
        fill(ours, count, count), fill(plain, count, count)
        assert ours.rows().x.tolist() == plain.rows().x.tolist()
        assert ours.take([0, 7, -1]).x.tolist() == plain.take([0, 7, -1]).x.tolist()
        for replace in (True, False):
            assert ours.sample(9, replace=replace).x.tolist() == plain.sample(9, replace=replace).x.tolist()


def test_the_constructor_opens_what_is_there_and_open_takes_a_seed(folder):
    assert RingBuffer(10, FIELDS, path=str(folder)).rows().x.tolist() == list(range(3, 13))
    first, second = RingBuffer.open(folder, seed=1), RingBuffer.open(folder, seed=1)
    assert first.sample(30).x.tolist() == second.sample(30).x.tolist()
    assert RingBuffer.open(folder).sample(30).x.tolist() != RingBuffer.open(folder).sample(30).x.tolist()
    assert repr(first) == f"<RingBuffer: 10 of 10 rows in {str(folder)!r}>"


def test_a_pickle_passes_the_path_the_device_and_the_random_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fill(RingBuffer(10_000, FIELDS, path="buffer"), 10_000)
    buffer = RingBuffer(10_000, FIELDS, path="buffer", device="cpu")
    buffer.note = "kept"
    pickled = pickle.dumps(buffer)
    monkeypatch.chdir("/")
    assert len(pickled) < 1000
    other = pickle.loads(pickled)
    assert other.note == "kept"
    assert torch.equal(other.sample(9).x, buffer.sample(9).x)
    fill(copy.deepcopy(buffer), 1, -1)
    assert buffer.take(-1).x == -1


@pytest.mark.parametrize("eviction", ["fifo", "reservoir"])
@pytest.mark.parametrize("capacity", [None, 40])
def test_a_checkpoint_has_the_rows_and_loads_into_memory_or_into_files(tmp_path, eviction, capacity):
    with fill(RingBuffer(20, FIELDS, eviction=eviction, path=tmp_path / "old"), 55) as buffer:
        buffer.save(tmp_path / "saved.npz")
        rows = buffer.rows().x.tolist()
    shutil.rmtree(tmp_path / "old")
    plain = RingBuffer.load(tmp_path / "saved.npz", capacity=capacity)
    ours = RingBuffer.load(tmp_path / "saved.npz", capacity=capacity, folder=tmp_path / "new")
    assert plain.rows().x.tolist() == RingBuffer.open(tmp_path / "new").rows().x.tolist() == rows
    assert fill(ours, 100, 55).rows().x.tolist() == fill(plain, 100, 55).rows().x.tolist()
    with pytest.raises(FileExistsError, match="folder must not hold a buffer yet"):
        RingBuffer.load(tmp_path / "saved.npz", folder=tmp_path / "new")


def test_a_load_that_fails_changes_nothing(folder, tmp_path):
    buffer = RingBuffer.open(folder)
    with pytest.raises(ValueError, match="extra"):
        buffer.load_state_dict(fill(RingBuffer(10, FIELDS), 2).state_dict() | {"extra": 1})
    assert buffer.rows().x.tolist() == list(range(3, 13))
    assert sorted(os.listdir(folder)) == [DATA, HEADER, "buffer.lock"]
    with pytest.raises(ValueError, match="cannot be loaded"):
        RingBuffer.load(folder / HEADER, folder=tmp_path / "new" / "inner")
    assert not (tmp_path / "new").exists()


def test_a_buffer_that_was_removed_leaves_its_successor_alone(folder):
    old = RingBuffer.open(folder)
    shutil.rmtree(folder)
    fill(RingBuffer(3, FIELDS, path=folder), 2)
    with pytest.raises(FileNotFoundError, match="removed while in use"):
        old.load_state_dict(old.state_dict())
    assert len(RingBuffer.open(folder)) == 2


USES = {
    "len": len,
    "add": lambda buffer: buffer.add(0, [0, 0, 0]),
    "extend": lambda buffer: fill(buffer, 2),
    "sample": lambda buffer: buffer.sample(1),
    "rows": lambda buffer: buffer.rows(),
    "take": lambda buffer: buffer.take([0]),
    "clear": lambda buffer: buffer.clear(),
    "state_dict": lambda buffer: buffer.state_dict(),
    "load_state_dict": lambda buffer: buffer.load_state_dict({}),
}


@pytest.mark.parametrize("use", [*USES.values(), pickle.dumps, RingBuffer.flush, RingBuffer.__enter__])
def test_a_closed_buffer_refuses_every_use(folder, use):
    with fill(RingBuffer.open(folder), 1) as buffer:
        batch = buffer.rows()
    buffer.close()
    with pytest.raises(ValueError, match=r"The buffer in .* is closed"):
        use(buffer)
    assert repr(buffer).endswith(", closed>")
    assert batch.x[-1] == 0


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize("length", [0, 100])
def test_a_file_that_is_truncated_while_open_is_an_error(folder, use, length):
    with fill(RingBuffer.open(folder), 1) as buffer:
        os.truncate(folder / DATA, length)
        with pytest.raises(ValueError, match="truncated"):
            use(buffer)


def test_closing_ends_other_threads_calls_with_an_error(folder):
    buffer, errors = RingBuffer.open(folder), []

    def use():
        try:
            while True:
                fill(buffer, 5).sample(5)
        except ValueError as error:
            errors.append(str(error))

    threads = [threading.Thread(target=use) for _ in range(3)]
    for thread in threads:
        thread.start()
    buffer.flush()
    buffer.close()
    for thread in threads:
        thread.join()
    assert errors == [f"The buffer in {str(folder)!r} is closed."] * 3


def test_a_buffer_in_memory_has_nothing_to_close():
    with fill(RingBuffer(5, FIELDS), 2) as buffer:
        buffer.flush()
    assert len(buffer) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_closing_or_dropping_a_buffer_gives_back_its_files(folder):
    def held():
        links = [os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")]
        return str(folder) in "".join(links) + Path("/proc/self/maps").read_text()

    buffer = fill(RingBuffer.open(folder), 1)
    assert held()
    buffer.close()
    assert not held()
    fill(RingBuffer.open(folder), 1)
    assert not held()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"capacity": 11}, "capacity must be that of the buffer in .*, 10, got 11"),
        ({"eviction": "reservoir"}, "eviction must be that of"),
        ({"fields": {**FIELDS, "x": ((), "float64")}}, r"'x': \(\(\), 'int64'\).*got.*'float64'"),
        ({"fields": {"z": FIELDS["x"], "y": FIELDS["y"]}}, "fields must be that of"),
    ],
)
def test_a_folder_of_other_settings_is_refused_and_left_alone(folder, arguments, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(ValueError, match=message):
        RingBuffer(**{"capacity": 10, "fields": FIELDS} | arguments, path=folder)
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


def rewrite(**changes):
    def spoil(folder):
        (folder / HEADER).write_text(json.dumps(json.loads((folder / HEADER).read_text()) | changes))

    return spoil


def cut(name, length):
    return lambda folder: os.truncate(folder / name, length % (folder / name).stat().st_size)


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (rewrite(version=2), ValueError, "format version 2; this fastrl reads up to version 1"),
        (rewrite(kind="ReplayBuffer"), ValueError, "must hold a RingBuffer, got a ReplayBuffer"),
        (rewrite(format="other"), ValueError, "fastrl did not write"),
        (rewrite(byteorder="middle"), ValueError, "another byte order"),
        (rewrite(settings={}), ValueError, "buffer.json was changed"),
        (rewrite(arrays={}), ValueError, "damaged"),
        (rewrite(arrays=[]), ValueError, "damaged"),
        (cut(HEADER, 50), ValueError, "buffer.json is not JSON"),
        (cut(DATA, 0), ValueError, "buffer.bin is truncated"),
        (cut(DATA, -1), ValueError, "buffer.bin is truncated"),
        (lambda folder: (folder / HEADER).unlink(), FileNotFoundError, "has no buffer.json"),
    ],
)
def test_a_damaged_or_foreign_folder_is_refused(folder, spoil, error, message):
    spoil(folder)
    for call in (lambda: RingBuffer.open(folder), lambda: RingBuffer(10, FIELDS, path=folder)):
        with pytest.raises(error, match=message) as caught:
            call()
        assert str(folder) in str(caught.value)


def test_what_is_no_buffers_folder_is_refused_and_not_created(folder, tmp_path):
    with pytest.raises(FileNotFoundError, match="folder must be the folder of a buffer"):
        RingBuffer.open(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match=r"has no buffer\.json"):
        RingBuffer.open(tmp_path)
    with pytest.raises(NotADirectoryError, match=r"read by load\(\)"):
        RingBuffer.open(folder / DATA)
    with pytest.raises(NotADirectoryError, match="path must be a folder"):
        RingBuffer(1, FIELDS, path=folder / DATA)
    with pytest.raises(OSError, match=r"capacity 10+ needs .* MB in .*, but the disk has"):
        RingBuffer(10**17, FIELDS, path=tmp_path / "huge")
    assert os.listdir(tmp_path) == ["buffer"]


def test_a_copy_of_the_folder_is_a_buffer_of_its_own(folder, tmp_path):
    buffer = fill(RingBuffer.open(folder), 1, 13)
    shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns("*.lock"))
    assert fill(RingBuffer.open(tmp_path / "copy"), 1, 14).take([-2, -1]).x.tolist() == [13, 14]
    assert buffer.take(-1).x == 13


def on_a_small_disk(tmp_path, program):
    """Run it in a folder of 4 MB, which only that process can see."""
    mount = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && cd "$0" && exec "$@"']
    if not shutil.which("unshare") or subprocess.run([*mount, tmp_path, "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    program = "import gc, json, os, subprocess, numpy as np, pytest, fastrl\n" + textwrap.dedent(program)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    subprocess.run([*mount, tmp_path, sys.executable, "-c", program], check=True, env=environment)


def test_a_full_or_read_only_disk_is_an_error_and_loses_nothing(tmp_path):
    program = """
        def fill_the_disk():
            with pytest.raises(OSError), open("filler", "wb", 0) as file:
                while True:
                    file.write(bytes(4096))

        fields = {"x": (1000, "uint8")}
        with pytest.raises(OSError, match="capacity 5000 needs 5.0 MB"):
            fastrl.RingBuffer(5000, fields, path="large")
        assert os.listdir() == []
        with fastrl.RingBuffer(1500, fields, path="ring") as ring:
            subprocess.run(["cp", "-r", "--sparse=always", "ring", "sparse"], check=True)
            fill_the_disk()
            ring.extend(np.ones((2000, 1000)))
            with pytest.raises(OSError, match="disk has"):
                ring.load_state_dict(ring.state_dict())
        with pytest.raises(OSError, match="No space left"):
            fastrl.RingBuffer.open("sparse")
        os.remove("filler")
        gc.collect()  # the errors' frames have the lock file open

        subprocess.run(["mount", "-o", "remount,bind,ro", "."], check=True)
        ring = fastrl.RingBuffer.open("ring")
        with pytest.raises(PermissionError, match="read-only"):
            ring.add(np.zeros(1000))
        assert len(ring) == 1500 and ring.sample(99).x.all()
    """
    on_a_small_disk(tmp_path, program)
