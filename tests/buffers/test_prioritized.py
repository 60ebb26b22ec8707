import copy
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastrl import PrioritizedReplayBuffer
from fastrl._core.buffers.field import Field
from fastrl._core.buffers.priorities import PrioritizedSampler
from fastrl._core.buffers.ring import Ring

NUMBER = ((), "int64")


def add(buffer, number):
    buffer.add(number, 0, 0, number, False, False)


def filled(capacity, priorities, **options):
    buffer = PrioritizedReplayBuffer(capacity, NUMBER, NUMBER, **{"alpha": 1, "eps": 0, "seed": 0} | options)
    for number in range(len(priorities)):
        add(buffer, number)
    assert buffer.update_priorities(np.arange(len(priorities)), priorities) == len(priorities)
    return buffer


def shares(buffer):
    return np.bincount(buffer.sample(100_000).obs) / 100_000


@given(st.lists(st.integers(0, 5), min_size=1, max_size=600).filter(any), st.integers(0, 100))
def test_the_tree_finds_what_a_running_sum_finds(simd, weights, unused):
    ring = Ring([Field("x", (), np.dtype(bool))], len(weights) + unused)
    ring.set_counts(len(weights), len(weights))
    tree = PrioritizedSampler(ring, 1, 0)
    tree.leaves[: len(weights)] = weights
    tree.rebuild()
    masses = np.arange(0, sum(weights), 0.5)
    assert list(map(tree.slot_at, masses)) == np.searchsorted(np.cumsum(weights), masses, "right").tolist()
    assert tree.slot_at(sum(weights)) == tree.slot_at(math.inf) == np.flatnonzero(weights)[-1]


@given(
    st.lists(st.just(0.0) | st.floats(1e-300, 3e38) | st.floats(0.01, 10), min_size=1, max_size=40),
    st.sampled_from([0, 0.5, 1]) | st.floats(0, 1),
)
def test_weights_are_the_priorities_to_the_power_alpha(simd, priorities, alpha):
    leaves = filled(len(priorities), priorities, alpha=alpha).state_dict()["priorities"]
    assert_allclose(leaves, np.power(priorities, alpha), rtol=1e-12)


def test_subnormal_priorities_keep_their_weight(simd):
    leaves = filled(3, [5e-324, 1e-310, 1], alpha=0.5).state_dict()["priorities"]
    assert_allclose(leaves, np.sqrt([5e-324, 1e-310, 1]), rtol=1e-12)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=600).filter(any))
def test_a_draw_for_each_unit_of_weight_takes_each_row_that_often(simd, weights):
    batch = filled(len(weights), weights).sample(sum(weights))
    assert_array_equal(batch.obs, np.repeat(np.arange(len(weights)), weights))


def test_a_million_updates_leave_no_drift():
    buffer, rng = filled(1000, np.ones(600)), np.random.default_rng(0)
    for _ in range(1000):
        buffer.update_priorities(rng.integers(600, size=1000), rng.uniform(0.1, 5, 1000))
    buffer.update_priorities([0, 599], [0, 0])
    summed_afresh = copy.copy(buffer)
    batch = buffer.sample(100_000)
    assert_array_equal(batch, summed_afresh.sample(100_000))
    assert (batch.obs.min(), batch.obs.max()) == (1, 598)
    assert np.isfinite(batch.weights).all()


def test_single_draws_follow_the_priorities_to_the_power_alpha():
    priorities = np.arange(20.0)
    buffer = filled(32, priorities, alpha=0.6, eps=0.5)
    expected = (priorities + 0.5) ** 0.6 / ((priorities + 0.5) ** 0.6).sum()
    counts = np.bincount([buffer.sample(1).obs[0] for _ in range(10_000)])
    assert stats.chisquare(counts, 10_000 * expected).pvalue > 1e-3
    batch = buffer.sample(64, beta=0.7)
    weights = (20 * expected[batch.obs]) ** -0.7
    assert_allclose(batch.weights, weights / weights.max(), rtol=1e-5)


def test_a_late_update_skips_the_replaced_row_only():
    buffer = filled(2, [1, 1])
    batch = buffer.sample(2)
    assert batch.obs.tolist() == [0, 1]
    add(buffer, 2)
    assert buffer.update_priorities(batch.keys, [100, 3]) == 1
    assert_allclose(shares(buffer), [0, 0.75, 0.25], atol=1e-4)


def test_a_new_row_gets_the_highest_priority():
    buffer = filled(4, [1, 4.5])
    add(buffer, 2)
    assert_allclose(shares(buffer), [0.1, 0.45, 0.45], atol=1e-4)


@pytest.mark.parametrize(
    ("keys", "priorities", "message"),
    [
        ([0, 1], [5, math.nan], "priorities must hold numbers from 0 .*got nan at index 1"),
        ([0, 1], [5, -1], "priorities must hold numbers from 0"),
        ([0, 1], [5, math.inf], "priorities must hold numbers from 0"),
        ([0, 1], [5], r"priorities must have shape \(2,\)"),
        ([0, 2], [5, 5], "keys must come from this buffer's batches, got 2 at index 1"),
        ([0, -1], [5, 5], "keys must come from this buffer's batches"),
        ([0.5], [5], "keys must hold integers"),
        (0, 5, r"keys must have shape \(B,\)"),
    ],
)
def test_a_bad_update_is_named_and_applies_nothing(keys, priorities, message):
    buffer = filled(4, [1, 2])
    before = pickle.dumps(buffer)
    with pytest.raises(ValueError, match=message):
        buffer.update_priorities(keys, priorities)
    assert pickle.dumps(buffer) == before


def test_bad_settings_and_hopeless_draws_are_refused():
    with pytest.raises(ValueError, match="alpha must be in"):
        filled(4, [], alpha=-1)
    with pytest.raises(ValueError, match="beta must be in"):
        filled(4, [1]).sample(1, beta=2)
    with pytest.raises(ValueError, match="empty"):
        filled(4, []).sample(1)
    with pytest.raises(ValueError, match="every priority is 0"):
        filled(4, [0, 0]).sample(1)


def key_of(buffer, number):
    batch = buffer.sample(100)
    return batch.keys[batch.obs == number][:1]


def test_a_key_is_not_used_again_after_an_earlier_state_is_loaded():
    buffer = filled(8, [1, 1, 1])
    state = buffer.state_dict()
    add(buffer, 3)
    stale = key_of(buffer, 3)
    buffer.load_state_dict(state)
    add(buffer, 4)
    assert buffer.update_priorities(stale, [100]) == 0
    assert buffer.update_priorities(key_of(buffer, 4), [5]) == 1
    assert_allclose(shares(buffer), np.array([1, 1, 1, 0, 5]) / 8, atol=1e-3)


@pytest.mark.parametrize("rows", [2, 3, 5])
def test_keys_outlast_loading_only_where_the_rows_are_the_same(rows):
    buffer, other = filled(8, [1, 1, 1]), filled(8, [])
    for number in range(rows):
        add(other, 10 + number)
    keys = key_of(buffer, 1)
    buffer.load_state_dict(buffer.state_dict())
    assert buffer.update_priorities(keys, [2]) == 1
    buffer.load_state_dict(other.state_dict())
    assert buffer.update_priorities(keys, [2]) == 0


def test_an_open_episode_goes_on_under_new_keys():
    buffer = PrioritizedReplayBuffer(8, NUMBER, NUMBER, n_step=2, gamma=1)
    buffer.add(0, 0, 1, 1, False, False)
    state = buffer.state_dict()
    for reward in (100, 2):
        buffer.load_state_dict(state)
        buffer.add(1, 0, reward, 2, False, False)
    assert set(buffer.sample(100).rewards) == {2, 3}
