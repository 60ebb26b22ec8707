"""The reservoirs, and what a network learns from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from fastrl.agents._nn.mlp import MLPSpec
from fastrl.agents.cfr import _memory, _networks
from fastrl.agents.cfr._memory import Memories, Memory, Rows, merged


def rows(inputs, targets, weights):
    return Rows(*(np.array(values, np.float32) for values in (inputs, targets, weights)))


@given(data=st.data(), count=st.integers(1, 60), width=st.integers(1, 9))
def test_merging_gives_each_states_weighted_mean(data, count, width):
    inputs = data.draw(arrays(np.float32, (count, width), elements=st.sampled_from([0, 1, 0.5])))
    targets = data.draw(arrays(np.float32, (count, 2), elements=st.floats(-9, 9, width=32)))
    weights = data.draw(arrays(np.int64, count, elements=st.integers(1, 1000)))
    result = merged(Rows(inputs, targets, weights))
    assert list(map(tuple, result.inputs)) == list(dict.fromkeys(map(tuple, inputs)))
    for state, target, weight in zip(*result, strict=True):
        same = (inputs == state).all(1)
        assert weight == weights[same].sum()
        assert_allclose(target, np.average(targets[same], 0, weights[same]), atol=1e-5)


def fitted(fit, memory, inputs):
    rng = np.random.default_rng(0)
    first = _networks.initial_layers(MLPSpec("", (len(inputs[0]), 8, 2)), rng)
    layers, _ = fit(first, memory.batches(8, 200, rng), _networks.learning_rates(0.03, 200))
    assert not first[-1].any()
    return _networks.predict(layers, np.array(inputs, np.float32))[0]


@pytest.mark.parametrize("stake", [1, 1e-6, 1e9])
def test_regrets_are_weighted_by_iteration_whatever_the_stakes(stake):
    memory, state = Memory(10, 3, 2, seed=0), [[1, 1, 1]]
    memory.remember(rows(state, [[0, 0]], [1]), iteration=1)
    memory.remember(rows(state, [[4 * stake, 0]], [1]), iteration=3)
    assert_allclose(fitted(_networks.fit_regrets, memory, state) / stake, [3, 0], atol=0.01)


def test_strategies_are_weighted_by_iteration_and_visits():
    memory, state = Memory(10, 3, 2, seed=0), [[1, 1, 1]]
    memory.remember(rows(state, [[1, 0]], [2]), iteration=1)
    memory.remember(rows(state, [[0, 1]], [1]), iteration=3)
    odds = np.exp(fitted(_networks.fit_strategies, memory, state))
    assert_allclose(odds / odds.sum(), [0.4, 0.6], atol=0.005)


def test_dead_units_get_new_weights_and_the_outputs_stay():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=x).astype(np.float32) for x in MLPSpec("", (3, 20, 20, 2)).shapes().values()]
    layers[1][:5] = layers[3][:5] = -1000
    inputs = rng.random((50, 3), np.float32)
    new = _networks.revived(layers, inputs, rng)
    assert not new[1][:5].any()
    assert not new[3][:5].any()
    assert layers[1][0] == -1000
    assert_allclose(_networks.predict(new, inputs), _networks.predict(layers, inputs), atol=1e-5)


def test_a_full_memory_keeps_old_rows_as_often_as_new_ones():
    memory = Memory(200, 1, 1, seed=0)
    for iteration in range(1, 101):
        memory.remember(rows(np.zeros((50, 1)), np.zeros((50, 1)), np.ones(50)), iteration)
    assert len(memory) == 200
    assert memory.rows().weights.mean() == pytest.approx(50.5, abs=6)


def test_batches_reach_all_of_a_memory_too_large_to_merge_at_once(monkeypatch):
    monkeypatch.setattr(_memory, "_DRAW_BYTES", 400)
    memory = Memory(100, 1, 1, seed=0)
    memory.remember(rows(np.arange(100)[:, None], -np.arange(100)[:, None], np.ones(100)), 1)
    batches = list(memory.batches(8, 151, np.random.default_rng(0)))
    assert [len(np.unique(batch.inputs)) for batch in batches] == [8] * 151
    assert all((batch.inputs == -batch.targets).all() for batch in batches)
    assert len(np.unique([batch.inputs for batch in batches])) == 100


def test_the_memories_stay_within_their_megabytes():
    memories = Memories.within(1.5, count=3, width=35, actions=3, seed=0)
    for memory in memories:
        memory.extend(*(np.ones((memory.capacity, *shape)) for shape in [(35,), (3,), ()]))
    states = [memory.state_dict() for memory in memories]
    taken = sum(
        state[key].nbytes for state in states for key in state if key.startswith(("rows.", "arrivals"))
    )
    assert 1.49e6 < taken <= 1.5e6
