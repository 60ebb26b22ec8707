"""What Ctrl-C leaves behind. tests/soak measures how soon it is noticed."""

import copy
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastrl
from tests.buffers.samples import SAMPLES, next_batches, observation, prioritized, vector_rollout
from tests.robustness.interrupts import interrupted_at_each_line, ticking

NUMBER = (), "int64"
MANY = 1_500_000  # rows; several of the stretches that a long call is cut into


def test_an_extend_that_is_stopped_has_added_its_first_rows_whole():
    buffer = fastrl.RingBuffer(1000, {"a": NUMBER, "b": NUMBER})
    numbers = np.arange(10 * MANY)

    def stop():
        if len(buffer):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), ticking(stop):
        buffer.extend(numbers, numbers)
    a, b = buffer.rows()
    assert a[-1] < numbers[-1]
    assert_array_equal(a, np.arange(a[0], a[0] + 1000))
    assert_array_equal(a, b)


def test_an_extend_of_sequences_is_stopped_after_a_step_of_every_environment():
    buffer = fastrl.SequenceBuffer(999, {"t": NUMBER}, length=4, num_envs=3)
    times = np.arange(MANY).repeat(3).reshape(-1, 3)

    def stop():
        if len(buffer):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), ticking(stop):
        buffer.extend(times)
    batch = buffer.sample(100)
    assert batch.t.max() < MANY - 333
    assert buffer.num_windows == 999 - 3 * 3
    assert buffer.state_dict()["seen"] % 3 == 0
    assert_array_equal(batch.t, batch.t[:, :1] + np.arange(4))


@pytest.mark.parametrize("eviction", ["fifo", "reservoir"])
def test_a_long_extend_is_many_short_ones_though_a_handler_uses_the_buffer(eviction):
    long, short = (fastrl.RingBuffer(999, {"a": NUMBER}, eviction=eviction, seed=0) for _ in range(2))
    numbers = np.arange(4 * MANY, dtype=np.int32)
    with ticking(long.rows):
        long.extend(numbers)
    for part in np.split(numbers, 100):
        short.extend(part)
    assert_array_equal(long.rows().a, short.rows().a)


def test_a_long_extend_that_is_refused_adds_nothing():
    buffer, rows = fastrl.CFRBuffer(10, 1, 1), np.ones((MANY, 1), np.float32)
    with pytest.raises(ValueError, match=rf"strategy\[{MANY - 1}\]"):
        buffer.extend(rows, rows, rows, np.append(rows[1:], [[-1]], axis=0))
    assert not len(buffer)


def test_a_long_sample_is_many_short_ones_and_draws_no_row_twice_if_so_asked():
    long = fastrl.RingBuffer(MANY, {"a": NUMBER}, seed=0)
    long.extend(np.arange(MANY))
    short = copy.copy(long)
    assert_array_equal(long.sample(MANY).a, np.concatenate([short.sample(MANY // 100).a for _ in range(100)]))
    assert np.bincount(long.sample(MANY, replace=False).a).max() == 1


def test_a_long_sample_by_priority_keeps_its_shares_and_weights():
    buffer = fastrl.PrioritizedReplayBuffer(2, NUMBER, NUMBER, frame_stack=2, alpha=1, eps=0)
    for number in (0, 1):
        buffer.add(number, number, 0, number + 1, False, False)
    buffer.update_priorities([0, 1], [3, 1])
    batch = buffer.sample(MANY, beta=1)
    assert_array_equal(batch.keys, np.arange(MANY) >= 0.75 * MANY)
    assert_array_equal(batch.next_obs[:, 1], batch.keys + 1)
    assert_allclose(batch.weights, np.where(batch.keys, 1, 1 / 3), rtol=1e-6)


@pytest.mark.parametrize("name", ["gae", "vtrace"])
def test_a_long_trajectory_gives_what_each_of_its_environments_gives_alone(name):
    rng, envs = np.random.default_rng(0), 6000 if name == "gae" else 1500
    rewards, values, finals = rng.random((3, 3000, 1), np.float32)
    terminated, truncated = rng.random((2, 3000, 1)) < 0.005

    def estimate(width):
        r, v, f, end, cut = (a.repeat(width, 1) for a in (rewards, values, finals, terminated, truncated))
        logs = [] if name == "gae" else [-r]
        return getattr(fastrl, name)(r, v, end, v[0], *logs, truncated=cut, final_values=f)

    for wide, narrow in zip(estimate(envs), estimate(2), strict=True):
        assert_allclose(wide[:, [0, -1]], narrow, rtol=1e-5, atol=1e-5)


def test_many_q_targets_are_those_of_their_parts():
    rng, rows = np.random.default_rng(0), 9000
    values = rng.random((rows, 1000))
    columns = [rng.random(rows), rng.random(rows) < 0.1, values, 1 - values, rng.random(rows), values < 0.5]

    def targets(rewards, terminated, target, online, gamma, legal):
        return fastrl.q_targets(rewards, terminated, target, next_q_online=online, gamma=gamma, legal=legal)

    assert_array_equal(targets(*columns)[8000:], targets(*[column[8000:] for column in columns]))


def contents(buffer):
    with suppress(ValueError):  # an empty buffer has no batches, nor has a rollout before its estimate
        return len(buffer), next_batches(copy.copy(buffer))
    return len(buffer), None


def emptied(make):
    buffer = make()
    buffer.clear()
    return buffer


STEP = observation(9), [0, 0], [5, 5], [False] * 2, [False] * 2, [0, 0], [0, 0]
CHANGES = {
    "clear a replay buffer": (prioritized, lambda buffer: buffer.clear()),
    "add to a vector rollout": (vector_rollout, lambda buffer: buffer.add(*STEP)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_that_is_stopped_at_any_line_is_whole_or_undone(name):
    make, change = CHANGES[name]
    changed = make()
    change(changed)
    found = {contents(buffer) for buffer in interrupted_at_each_line(make, change)}
    assert contents(make()) in found <= {contents(make()), contents(changed)}


@pytest.mark.parametrize("make", [prioritized, vector_rollout])
def test_a_load_that_is_stopped_at_any_line_is_whole_or_undone(make):
    state, empty = make().state_dict(), emptied(make)
    stopped = interrupted_at_each_line(lambda: emptied(make), lambda buffer: buffer.load_state_dict(state))
    assert set(map(contents, stopped)) == {contents(empty), contents(make())}


def test_an_estimate_that_is_stopped_at_any_line_never_mixes_with_the_last():
    changed = vector_rollout()
    changed.finish([7, 7])
    found = set(map(contents, interrupted_at_each_line(vector_rollout, lambda b: b.finish([7, 7]))))
    assert found == {contents(vector_rollout()), (len(changed), None), contents(changed)}


def test_a_save_that_is_stopped_at_any_line_leaves_the_old_file_or_the_new(tmp_path):
    old, new, path = emptied(SAMPLES["ring"]), SAMPLES["ring"](), tmp_path / "buffer.npz"
    stopped = interrupted_at_each_line(lambda: old.save(path), lambda _: new.save(path))
    assert {contents(fastrl.RingBuffer.load(path)) for _ in stopped} == {contents(old), contents(new)}
