import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from fastrl._util.files import atomic_write

WRITER = """
import sys
from fastrl._util.files import atomic_write
with atomic_write(sys.argv[1]) as file:
    file.write(b"child")
    print(flush=True)
    sys.stdin.read()
"""


def write(path, data=b"new"):
    with atomic_write(path) as file:
        file.write(data)


@pytest.fixture
def start_writer():
    """Starts a process that is in the middle of a write until its input ends."""
    with ExitStack() as stack:

        def start(path):
            command, pipe = [sys.executable, "-c", WRITER, path], subprocess.PIPE
            process = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe))
            assert process.stdout.readline() == b"\n"
            return process

        yield start


def test_a_write_removes_what_killed_ones_left_and_spares_those_that_go_on(tmp_path, start_writer):
    path = tmp_path / "data"
    with atomic_write(path) as file:
        *killed, alive = (start_writer(path) for _ in range(3))
        for process in killed:
            process.kill()
            assert process.wait() == -signal.SIGKILL
        assert len(os.listdir(tmp_path)) == 4
        file.write(b"parent")
    assert (path.read_bytes(), len(os.listdir(tmp_path))) == (b"parent", 2)
    alive.stdin.close()
    assert (alive.wait(), path.read_bytes(), os.listdir(tmp_path)) == (0, b"child", ["data"])


def test_many_threads_write_to_one_name(tmp_path):
    contents = [bytes([number]) * 20_000 for number in range(120)]

    def write_and_read(data):
        write(tmp_path / "data", data)
        return (tmp_path / "data").read_bytes()

    with ThreadPoolExecutor(24) as pool:
        assert set(pool.map(write_and_read, contents)) <= set(contents)
    assert os.listdir(tmp_path) == ["data"]


def test_without_locks_no_other_file_is_removed(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    with atomic_write(tmp_path / "data") as file:
        write(tmp_path / "data")
        file.write(b"last")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"last"]


def test_a_write_whose_file_was_removed_does_not_publish_anothers(tmp_path):
    first, second = atomic_write(tmp_path / "data"), atomic_write(tmp_path / "data")
    os.unlink(first.__enter__().name)
    with second as file:
        with pytest.raises(OSError, match=r"removed the file.*data'$"):
            first.__exit__(None, None, None)
        assert not (tmp_path / "data").exists()
        file.write(b"second")
    assert (tmp_path / "data").read_bytes() == b"second"


@pytest.mark.parametrize("call", ["os.fsync", "os.replace"])
@pytest.mark.parametrize(("number", "kind"), [(errno.ENOSPC, OSError), (errno.EACCES, PermissionError)])
def test_an_error_names_the_file_and_leaves_the_old_one(tmp_path, monkeypatch, call, number, kind):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    write(tmp_path / "data", b"old")
    monkeypatch.setattr(call, fail)
    with pytest.raises(kind) as caught:
        write(tmp_path / "data")
    assert (caught.value.errno, caught.value.filename) == (number, str(tmp_path / "data"))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_an_error_about_another_file_keeps_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), atomic_write(tmp_path / "data"):
        (tmp_path / "absent").read_bytes()
    assert not os.listdir(tmp_path)


def test_the_longest_name_can_be_written(tmp_path):
    write(tmp_path / ("水" * 85))
    assert os.listdir(tmp_path) == ["水" * 85]
