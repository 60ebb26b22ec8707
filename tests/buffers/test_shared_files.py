"""Several processes on one buffer in files, of which some are killed or stopped."""

import itertools
import pickle
import time
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from scipy import stats

from fastrl import CFRBuffer, ReplayBuffer, RingBuffer
from tests.buffers.children import outcome, resume, running, stop

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")

LONG = 20_000  # a writer of such rows is nearly always in the middle of one
APART = 10**12  # the numbers of two writers


def ring(path, capacity, width=LONG, **options):
    fields = {"first": ((), "int64"), "body": ((width,), "int64"), "last": ((), "int64")}
    return RingBuffer(capacity, fields, path=path, **options)


def write(buffer, numbers):
    numbers = np.asarray(numbers)
    width = buffer.take([]).body.shape[1]
    buffer.extend(numbers, np.repeat(numbers[:, None], width, 1), numbers)


def write_for_ever(path, writer, begun):
    buffer = RingBuffer.open(path)
    numbers = writer * APART + np.arange(16)
    body = np.repeat(numbers[:, None], buffer.take([]).body.shape[1], 1)
    for turn in itertools.count():
        buffer.extend(numbers, body, numbers)
        if turn == 0:
            begun()


def whole(batch):
    assert (batch.body == batch.first[:, None]).all()
    assert (batch.last == batch.first).all()
    return batch.first.tolist()


def test_no_row_of_any_writer_is_lost_or_out_of_order(tmp_path):
    def count_up(writer, begun):
        begun()
        while not len(buffer):
            time.sleep(0.001)
        for number in range(writer * APART, writer * APART + 30_000):
            buffer.add(number, [number], number)

    buffer = ring(tmp_path, 90_001, 1)
    with ExitStack() as stack:
        children = [stack.enter_context(running(count_up, writer)) for writer in (1, 2, 3)]
        write(buffer, [0])
        for child in children:
            child.join(120)
    numbers = np.array(whole(buffer.rows()))
    assert len(buffer) == len(numbers) == 90_001
    for writer in (1, 2, 3):
        assert (numbers[numbers // APART == writer] % APART == np.arange(30_000)).all()


@pytest.mark.parametrize("eviction", ["fifo", "reservoir"])
@pytest.mark.parametrize(("capacity", "width"), [(5, LONG), (16, 200), (64, 3)])
def test_every_way_to_read_gives_whole_rows_while_others_write(tmp_path, eviction, capacity, width):
    buffer = ring(tmp_path / "buffer", capacity, width, eviction=eviction)
    write(buffer, range(2 * capacity))
    with running(write_for_ever, tmp_path / "buffer", 1), running(write_for_ever, tmp_path / "buffer", 2):
        for _ in range(20):
            assert len(buffer) == capacity
            assert len(whole(buffer.sample(9))) == 9
            assert len(whole(buffer.sample(3, replace=False))) == 3
            assert len(whole(buffer.take(range(capacity)))) == capacity
            assert len(whole(buffer.rows())) <= capacity
        buffer.save(tmp_path / "saved.npz")
        state = buffer.state_dict()
    # Rows that were overwritten meanwhile are left out, and on a busy machine that can be all of a few.
    assert len(whole(RingBuffer.load(tmp_path / "saved.npz").rows())) <= capacity
    buffer.load_state_dict(state)
    assert len(whole(buffer.rows())) == state["size"]


def test_a_killed_writer_tears_no_row_and_its_slot_is_used_again(tmp_path):
    buffer, holes = ring(tmp_path / "buffer", 7), 0
    for _ in range(12):
        with running(write_for_ever, tmp_path / "buffer", 1):
            time.sleep(0.002)
        numbers = whole(buffer.rows())
        assert len(buffer) == len(numbers) >= 6
        assert whole(buffer.take(range(len(numbers)))) == numbers
        assert sorted(whole(buffer.sample(len(numbers), replace=False))) == sorted(numbers)
        assert set(whole(buffer.sample(30))) <= set(numbers)
        if len(numbers) == 6 and not holes:
            with pytest.raises(ValueError, match="at most the 6 stored"):
                buffer.sample(7, replace=False)
            buffer.save(tmp_path / "saved.npz")
            assert whole(RingBuffer.load(tmp_path / "saved.npz").rows()) == numbers
        holes += len(numbers) == 6
        write(buffer, range(7))
        assert whole(buffer.rows()) == list(range(7))
    assert holes


def test_a_stopped_writer_blocks_nobody_and_spoils_nothing_when_it_goes_on(tmp_path):
    buffer, held = ring(tmp_path, 7), 0
    with running(write_for_ever, tmp_path, 1) as child:
        for _ in range(12):
            time.sleep(0.002)
            stop(child)
            write(buffer, range(20))
            numbers = whole(buffer.rows())
            assert numbers in (list(range(13, 20)), list(range(14, 20)))
            assert set(whole(buffer.sample(30))) <= set(numbers)
            held += len(numbers) == 6
            resume(child)
            whole(buffer.sample(30))
    assert held


def test_a_buffer_of_one_row_that_a_dead_writer_holds_is_empty(tmp_path):
    buffer = ring(tmp_path, 1)
    for _ in range(100):
        with running(write_for_ever, tmp_path, 1):
            time.sleep(0.002)
        if not len(buffer):
            break
    with pytest.raises(ValueError, match="empty"):
        buffer.sample(1)
    write(buffer, [5])
    assert whole(buffer.sample(2)) == [5, 5]


def test_writers_with_one_seed_fill_a_reservoir_uniformly(tmp_path):
    first = ring(tmp_path, 2000, 0, eviction="reservoir", seed=0)
    second = RingBuffer.open(tmp_path, seed=0)
    for start in range(0, 20_000, 20):
        write(first, range(start, start + 10))
        write(second, range(start + 10, start + 20))
    numbers = first.rows().first
    assert (np.diff(numbers) > 0).all()
    assert stats.chisquare(np.bincount(numbers // 2000)).pvalue > 1e-3
    assert stats.chisquare(np.bincount(numbers // 10 % 2)).pvalue > 1e-3


def test_processes_that_create_one_buffer_at_once_share_it(tmp_path):
    def create(writer, begun):
        begun()
        while not (tmp_path / "go").exists():
            time.sleep(0.001)
        write(ring(tmp_path / "buffer", 10, 1), [writer])

    with ExitStack() as stack:
        children = [stack.enter_context(running(create, writer)) for writer in range(4)]
        (tmp_path / "go").touch()
        for child in children:
            child.join(120)
    assert sorted(whole(RingBuffer.open(tmp_path / "buffer").rows())) == [0, 1, 2, 3]


def test_actors_share_a_replay_buffer_and_each_leaves_out_its_own_reset_steps(tmp_path):
    def act(start, begun):
        buffer = ReplayBuffer.open(tmp_path / "buffer")
        begun()
        for obs in range(start, start + 8000):  # every fourth step is a reset step
            buffer.add([obs] * 50, obs, obs % 4 < 3, [obs + 1] * 50, obs % 4 == 2, False)

    spaces = (50, "int64"), ((), "int64")
    buffer = ReplayBuffer(12_000, *spaces, autoreset="NextStep", path=tmp_path / "buffer")
    with running(act, 0) as first, running(act, 8000) as second:
        while first.is_alive() or second.is_alive():
            buffer.save(tmp_path / "saved.npz")
            for batch in (buffer.rows(), ReplayBuffer.load(tmp_path / "saved.npz").rows()):
                assert (batch.obs == batch.actions[:, None]).all()
                assert (batch.next_obs == batch.obs + 1).all()
    assert sorted(buffer.rows().actions) == [obs for obs in range(16_000) if obs % 4 < 3]


def test_a_cfr_buffer_is_shared_and_saved_like_a_ring(tmp_path):
    buffer = CFRBuffer(4, 1, 1, eviction="reservoir", path=tmp_path / "buffer")
    other = pickle.loads(pickle.dumps(buffer))
    other.extend(np.arange(3)[:, None], *np.ones((3, 3, 1)))
    assert buffer.ptr == 3
    buffer.load_state_dict(buffer.state_dict())
    buffer.save(tmp_path / "saved.npz")
    CFRBuffer.load(tmp_path / "saved.npz", capacity=9, folder=tmp_path / "larger").close()
    for each in (other, CFRBuffer.open(tmp_path / "larger")):
        assert each.rows().info_states.flatten().tolist() == [0, 1, 2]


def add_and_sample(buffer):
    write(buffer, [-1])
    return tuple(whole(buffer.sample(20)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_has_the_same_rows_and_a_stream_of_its_own(tmp_path, method):
    buffer = ring(tmp_path, 1000, 1)
    write(buffer, range(1000))
    assert outcome(add_and_sample, buffer, method=method) != add_and_sample(buffer)
    assert whole(buffer.take([-3, -2, -1])) == [999, -1, -1]


def test_others_see_clearing_and_loading(tmp_path):
    buffer, other = ring(tmp_path, 5, 1), RingBuffer.open(tmp_path)
    write(other, range(8))
    state = buffer.state_dict()
    outcome(buffer.clear)
    assert len(other) == 0
    write(other, [9])
    assert outcome(buffer.load_state_dict, state) is None
    write(other, [10])
    assert whole(buffer.rows()) == [4, 5, 6, 7, 10]


class Batches(torch.utils.data.IterableDataset):
    def __init__(self, buffer):
        self.buffer = buffer

    def __iter__(self):
        while True:
            yield self.buffer.sample(20)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_a_data_loaders_workers_see_rows_that_come_later(tmp_path):
    buffer = ring(tmp_path, 100, 1)
    write(buffer, range(100))
    loader = torch.utils.data.DataLoader(
        Batches(buffer), batch_size=None, num_workers=2, multiprocessing_context="fork"
    )
    batches = iter(loader)
    assert whole(next(batches)) != whole(next(batches))
    write(buffer, range(100, 200))
    assert min(whole(next(itertools.islice(batches, 8, None)))) >= 100
