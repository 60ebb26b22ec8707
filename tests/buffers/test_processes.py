"""A buffer's copy in a child process."""

import pickle
import threading

import numpy as np
import pytest

import fastrl
from fastrl.buffers.access import table_of
from tests.buffers.children import outcome

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")


def ring(seed=None):
    buffer = fastrl.RingBuffer(500, {"x": ((), int)}, seed=seed)
    buffer.extend(np.arange(500))
    return buffer


def replay(seed=None):
    buffer = fastrl.PrioritizedReplayBuffer(500, ((), int), ((), int), num_envs=500, seed=seed)
    buffer.clear()
    buffer.add(np.arange(500), *np.zeros((5, 500)))
    return buffer


def cfr(seed=None):
    buffer = fastrl.CFRBuffer(500, 1, 1, seed=seed)
    buffer.extend(np.arange(500)[:, None], *np.ones((3, 500, 1)))
    return buffer


def draw(*buffers):
    return [str(buffer.sample(20)[0].tolist()) for buffer in buffers]


@pytest.mark.parametrize(("method", "kinds"), [("fork", [ring, replay, cfr]), ("spawn", [ring, replay])])
def test_children_draw_batches_of_their_own_unless_the_buffer_has_a_seed(method, kinds):
    buffers = [make(seed) for make in kinds for seed in (None, 0)]
    buffers += pickle.loads(pickle.dumps(buffers))
    draws = [outcome(draw, *buffers, method=method) for _ in range(2)] + [draw(*buffers)]
    assert [len(set(batches)) for batches in zip(*draws, strict=True)] == [3, 1] * 2 * len(kinds)


def add_one(buffer):
    buffer.add(-1)
    return buffer.rows().x[-1]


def test_a_child_can_add_though_another_thread_had_the_lock_at_the_fork():
    buffer, locked, forked = ring(), threading.Event(), threading.Event()

    def hold_as_save_does():
        with table_of(buffer):
            locked.set()
            forked.wait()

    thread = threading.Thread(target=hold_as_save_does)
    thread.start()
    locked.wait()
    try:
        assert outcome(add_one, buffer) == -1
    finally:
        forked.set()
        thread.join()
