"""Buffers in files whose rows depend on each other: one writer at a time, who may be killed."""

import itertools
import json
import pickle
import time

import numpy as np
import pytest
from numpy.testing import assert_equal

from fastrl import PrioritizedReplayBuffer, ReplayBuffer, SequenceBuffer
from tests.buffers.children import outcome, running, stop
from tests.buffers.test_files import on_a_small_disk

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")

NUMBER = ((), "int64")
REPLAYS = {
    "n-step": (ReplayBuffer, {"n_step": 4}),
    "shared": (ReplayBuffer, {"share_observations": True}),
    "prioritized": (PrioritizedReplayBuffer, {}),
    "all": (PrioritizedReplayBuffer, {"n_step": 3, "frame_stack": 3}),
}


class Replay:
    """One endless stream of steps, in which step t has the action t."""

    def __init__(self, name, width=500):
        self.kind, self.options = REPLAYS[name]
        self.width = width

    def make(self, path=None):
        return self.kind(9, ((self.width,), "int64"), NUMBER, path=path, **self.options)

    def write(self, buffer, start, stop):
        t = np.arange(start, stop)
        obs, next_obs = (np.repeat((t + t // 5 + later)[:, None], self.width, 1) for later in (0, 1))
        buffer.extend(obs, t, t % 3, next_obs, t % 10 == 4, t % 10 == 9)

    def steps_in(self, buffer):
        return buffer.take(-1).actions + 1

    def contents(self, buffer):
        return buffer.rows()[:6]


class Sequences:
    kind = SequenceBuffer

    def __init__(self, width=500, **options):
        self.width, self.options = width, options

    def make(self, path=None):
        fields = {"t": NUMBER, "body": ((self.width,), "int64")}
        return SequenceBuffer(9, fields, length=3, path=path, **self.options)

    def write(self, buffer, start, stop):
        t = np.arange(start, stop)
        buffer.extend(t, np.repeat(t[:, None], self.width, 1), last=t % 5 == 4)

    def steps_in(self, buffer):
        return buffer.state_dict()["rows.t"].max() + 1

    def contents(self, buffer):
        batch = buffer.sample(400)
        assert (batch.body == batch.t[..., None]).all()
        return buffer.num_windows, np.unique(np.hstack([batch.t, batch.first, batch.valid]), axis=0)


STREAMS = {name: Replay(name) for name in REPLAYS}
STREAMS |= {"sequences": Sequences(alpha=0.5), "padded": Sequences(boundaries="pad")}
streams = pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)


def draws(buffer):
    """Of a copy in memory, and of the buffer itself, which relies on more of what the file holds."""
    copy = pickle.loads(pickle.dumps(buffer))
    return [each.sample(40) for each in (copy, buffer)]


def write_for_ever(stream, path, start, begun):
    buffer = stream.kind.open(path)
    for step in itertools.count(start, 200):
        stream.write(buffer, step, step + 200)
        if step == start:
            begun()


def unfinished_step(folder):
    offset = json.loads((folder / "buffer.json").read_text())["arrays"]["journal"]["offset"]
    return np.fromfile(folder / "buffer.bin", np.int64, 1, offset=offset)[0] > 0


@streams
def test_a_killed_writer_leaves_the_buffer_as_after_one_of_its_steps(tmp_path, stream):
    stream.make(tmp_path).close()
    steps, undone = 0, 0
    for kill in range(200):
        with running(write_for_ever, stream, tmp_path, steps):
            time.sleep(0.001)
        undone += unfinished_step(tmp_path)
        with stream.kind.open(tmp_path, seed=kill) as buffer:
            steps, plain = stream.steps_in(buffer), stream.make()
            stream.write(plain, (steps - 60) // 10 * 10, steps)
            assert_equal(stream.contents(buffer), stream.contents(plain))
            state = buffer.state_dict()
            plain.load_state_dict(state)
            assert_equal(buffer.sample(40)[:3], plain.sample(40)[:3])
            for each in (buffer, plain) * (kill % 2):  # or else the next writer goes on from there
                stream.write(each, steps, steps + 4)
            assert_equal(stream.contents(buffer), stream.contents(plain))
            steps = stream.steps_in(buffer)
        if undone == 6:
            break
    assert undone, "The kills missed the steps."


@streams
def test_another_process_is_refused_until_the_writer_closes(tmp_path, stream):
    def write(buffer):
        stream.write(buffer, 30, 40)

    buffer = stream.make(tmp_path)
    stream.write(buffer, 0, 30)
    buffer.flush()
    calls = [(stream.kind.open, tmp_path), (stream.make, tmp_path), (len, buffer), (draws, buffer)]
    for call in [*calls, (write, buffer)]:
        error = outcome(*call)
        assert isinstance(error, BlockingIOError)
        assert f"Another process is writing to the buffer in {str(tmp_path)!r}" in str(error)
    assert outcome(buffer.close) is None
    assert isinstance(outcome(stream.kind.open, tmp_path), BlockingIOError)
    buffer.close()

    reader = stream.kind.open(tmp_path)
    assert len(outcome(draws, reader)) == 2
    assert outcome(write, reader) is None
    assert stream.steps_in(reader) == 40


@pytest.mark.parametrize(("ending", "windows"), [("closed", 4), ("made again", 0), ("killed", 0)])
def test_a_restarted_program_does_not_go_on_with_the_old_episodes(tmp_path, ending, windows):
    def make():
        return SequenceBuffer(20, {"t": NUMBER}, length=3, num_envs=2, path=tmp_path)

    def write_and_wait(begun):
        (buffer := make()).extend([[1, 11], [2, 12]])
        begun()
        time.sleep(600)
        buffer.close()

    if ending == "killed":
        with running(write_and_wait):
            pass
    else:
        with make() as buffer:
            buffer.extend([[1, 11], [2, 12]])
    with make() if ending == "made again" else SequenceBuffer.open(tmp_path) as buffer:
        buffer.extend([[3, 13], [4, 14]])
        assert (len(buffer), buffer.num_windows) == (8, windows)


def test_a_killed_update_leaves_each_step_with_its_old_fields_or_its_new_ones(tmp_path):
    def update_for_ever(begun):
        buffer = SequenceBuffer.open(tmp_path)
        values = [{"t": np.full(9, t), "body": np.full((9, stream.width), t)} for t in (1, 2)]
        for turn in itertools.count():
            buffer.update(np.arange(9), **values[turn % 2])
            if turn == 0:
                begun()

    stream, undone = Sequences(5000), 0
    with stream.make(tmp_path) as buffer:
        stream.write(buffer, 0, 9)
    for _ in range(12):
        with running(update_for_ever):
            time.sleep(0.001)
        undone += unfinished_step(tmp_path)
        state = SequenceBuffer.open(tmp_path).state_dict()
        assert (state["rows.body"] == state["rows.t"][:, None]).all()
    assert undone


def test_a_stopped_writer_is_refused_at_once_and_a_dead_one_is_no_obstacle(tmp_path):
    stream = STREAMS["all"]
    stream.make(tmp_path).close()
    reader = stream.kind.open(tmp_path)
    with running(write_for_ever, stream, tmp_path, 0) as child:
        stop(child)
        with pytest.raises(BlockingIOError, match="Another process is writing"):
            reader.sample(1)
        assert str(tmp_path) in repr(reader)
    assert stream.steps_in(reader) >= 200


def test_the_lock_does_not_live_on_in_the_writers_children(tmp_path):
    def idle(begun):
        begun()
        time.sleep(600)

    buffer = STREAMS["n-step"].make(tmp_path)
    with running(idle):
        del buffer
        assert outcome(lambda: len(STREAMS["n-step"].make(tmp_path))) == 0


@streams
def test_handles_of_one_process_take_turns(tmp_path, stream):
    first, plain = stream.make(tmp_path), stream.make()
    handles = [first, stream.kind.open(tmp_path), pickle.loads(pickle.dumps(first))]
    for turn in range(12):
        if turn == 5:
            first.clear(), plain.clear()
        for each in (handles[turn % 3], plain):
            stream.write(each, 3 * turn, 3 * turn + 3)
        assert_equal(stream.contents(handles[turn % 2]), stream.contents(plain))
    first.close()
    assert isinstance(outcome(stream.kind.open, tmp_path), BlockingIOError)


def use_each_spoiled_word(stream, folder):
    """Returns how many of the files were refused."""
    data, refused = folder / "buffer.bin", 0
    words = np.fromfile(data, np.int64, data.stat().st_size // 8)
    arrays = json.loads((folder / "buffer.json").read_text())["arrays"]
    skipped = {"frames", "journal"}
    for name, array in arrays.items():
        start, nbytes = array["offset"] // 8, np.prod(array["shape"]) * np.dtype(array["dtype"]).itemsize
        for at, value in itertools.product(
            range(start, start + (3 if name in skipped else nbytes // 8)), WILD
        ):
            with open(data, "r+b") as file:
                file.write(np.where(np.arange(len(words)) == at, value, words).tobytes())
            try:
                buffer = stream.kind.open(folder)
                buffer.sample(30), stream.write(buffer, 30, 45), buffer.sample(30)
            except ValueError:
                refused += 1
            buffer = None
    return refused


WILD = [-2, 2**62 + 2**30 + 5]


@pytest.mark.parametrize("stream", [Replay("all", 1), Sequences(1, alpha=1)], ids=["replay", "sequences"])
def test_no_word_of_the_file_can_crash_its_reader(tmp_path, stream):
    with stream.make(tmp_path) as buffer:
        stream.write(buffer, 0, 27)
    assert outcome(use_each_spoiled_word, stream, tmp_path) > 20


def test_frames_that_find_no_room_are_refused_and_a_read_only_buffer_is_repaired_in_memory(tmp_path):
    program = """
        def add(buffer, obs):  # an episode of one step, which has two frames
            buffer.add(np.full(10_000, obs % 250), obs, 0, np.full(10_000, 255), True, False)

        spaces = (10_000, "uint8"), ((), int)
        buffer = fastrl.ReplayBuffer(300, *spaces, share_observations=True, path="buffer")
        with pytest.raises(OSError, match="Storing more frames needs room in .*No space left"):
            for step in range(300):
                add(buffer, step)
        assert len(buffer) == step > 150
        with pytest.raises(OSError, match="No space left"):
            buffer.extend(np.zeros((9, 10_000)), [0] * 9, [0] * 9, np.ones((9, 10_000)), [1] * 9, [0] * 9)
        assert buffer.rows().actions.tolist() == list(range(step))
        assert (buffer.rows().obs[:, -1] == np.arange(step)).all()
        buffer.close()

        with open("buffer/buffer.json") as file:
            arrays = json.load(file)["arrays"]
        words = np.memmap("buffer/buffer.bin", np.int64, "r+", shape=arrays["journal"]["offset"] // 8 + 4)
        words[2], words[-4:] = 1, [3, arrays["counts"]["offset"], 8, step - 1]  # the last step did not end
        del words, file
        gc.collect()
        fastrl.SequenceBuffer(9, {"t": ((), int)}, length=2, path="steps").extend([1, 2])
        gc.collect()
        np.memmap("steps/buffer.bin", np.int64, "r+", shape=3)[2] = 1  # as if its writer had died
        subprocess.run(["mount", "-o", "remount,bind,ro", "."], check=True)
        assert fastrl.SequenceBuffer(9, {"t": ((), int)}, length=2, path="steps").num_windows == 1
        assert fastrl.ReplayBuffer.open("buffer").rows().actions.tolist() == list(range(step - 1))
    """
    on_a_small_disk(tmp_path, program)


def test_the_first_step_after_a_restart_is_no_reset_step(tmp_path):
    options = {"num_envs": 1, "n_step": 2, "autoreset": "NextStep", "path": tmp_path / "buffer"}
    for obs, terminated in ((1, True), (7, False)):
        with ReplayBuffer(9, ((), int), ((), int), **options) as buffer:
            buffer.add([obs], [0], [1], [obs + 1], [terminated], [False])
            stored = buffer.rows().obs.tolist()
    assert stored == [1, 7]
