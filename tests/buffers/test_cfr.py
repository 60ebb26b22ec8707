import math

import numpy as np
import pytest
import torch

from fastrl import CFRBuffer

KEYS = ("info_states", "legal_masks", "regrets", "strategies")


def filled(capacity, items=(), **options):
    buffer = CFRBuffer(capacity, 1, 2, **options)
    for item in items:
        buffer.add([float(item)], [1, 0], [item, -item], [0.5, 0.25])
    return buffer


def held(buffer):
    rows = buffer.rows()
    assert torch.equal(rows.info_states[:, 0], rows.regrets[:, 0])
    return rows.info_states[:, 0].tolist()


def with_counters(buffer):
    state = buffer.state_dict()
    return {key: state[key] for key in ("ptr", "size", *KEYS)}


def as_lists(buffer):
    rows = buffer.rows()._asdict()
    return {key: value if key == "info_states" else value.tolist() for key, value in rows.items()}


@pytest.fixture(params=[CFRBuffer.state_dict, with_counters, as_lists])
def checkpoint(request):
    return request.param


def test_the_default_sizes_work_together():
    buffer = CFRBuffer(max_size=100)
    for step in range(120):
        buffer.add([float(step)] * 55, [1] * 5, [0.0] * 5, [0.1] * 5)
    assert (len(buffer), buffer.size, buffer.ptr) == (100, 100, 20)
    assert (buffer.max_size, buffer.feat_dim, buffer.num_actions) == (100, 55, 5)
    slot = buffer._info_states[0]  # private by name, but part of the original interface
    assert slot[0].item() == buffer.state_dict()["info_states"][0, 0] == 100
    assert [(t.shape, t.dtype) for t in buffer.sample(8)] == [((8, n), torch.float32) for n in (55, 5, 5, 5)]
    buffer.clear()
    assert (buffer.size, buffer.ptr) == (0, 0)


def test_a_reservoirs_checkpoint_carries_on_where_it_left_off_after_torch_save(tmp_path):
    torch.save(filled(10, range(500), eviction="reservoir", seed=1).state_dict(), tmp_path / "memory.pt")
    state = torch.load(tmp_path / "memory.pt", weights_only=True)
    assert state["seen"] == 500
    resumed = filled(10, eviction="reservoir")
    resumed.load_state_dict(state)
    resumed.extend(*filled(500, range(500, 1000)).rows())
    assert held(resumed) == held(filled(10, range(1000), eviction="reservoir", seed=1))
    assert min(held(resumed)) < 500 < max(held(resumed))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"regrets": [1, 2, 3]}, r"regrets must have shape \(2,\), got \(3,\)"),
        ({"regrets": [math.nan, 0]}, "regrets must hold finite numbers, .*got nan at index 0"),
        ({"regrets": [0, 1e39]}, "regrets must hold numbers that fit float32"),
        ({"legal_mask": [0, 2]}, "legal_mask must hold only 0 or 1, got 2.0 at index 1"),
        ({"strategy": [3, -1]}, "strategy must hold finite numbers of at least 0"),
        ({"info_state": 9}, r"info_state must have shape \(1,\)"),
    ],
)
def test_a_refused_add_damages_no_row(change, message):
    buffer = filled(2, [1, 2])
    with pytest.raises(ValueError, match=message):
        buffer.add(
            **{"info_state": [9], "legal_mask": [1, 1], "regrets": [9, 9], "strategy": [3, 1]} | change
        )
    assert held(buffer) == [1, 2]


def test_nothing_is_broadcast(checkpoint):
    buffer = CFRBuffer(4, 3, 2)
    with pytest.raises(ValueError, match=r"info_state must have shape \(3,\), got \(1,\)"):
        buffer.add([7], [1, 1], [0, 0], [1, 0])
    with pytest.raises(ValueError, match=r"info_states.*must have shape \(1, 3\), got \(1, 1\)"):
        buffer.load_state_dict(checkpoint(filled(4, [7])))


def test_sizes_are_checked_by_name():
    with pytest.raises(ValueError, match="max_size must be at least 1"):
        CFRBuffer(0)
    with pytest.raises(MemoryError, match="max_size 1000000000000 needs"):
        CFRBuffer(10**12)
    with pytest.raises(ValueError, match="batch_size must be at least 0, got -1"):
        filled(2, [1]).sample(-1)


def test_a_sample_is_no_larger_than_the_buffer():
    assert [len(filled(8, [1, 2, 3]).sample(size)[0]) for size in (0, 2, 64)] == [0, 2, 3]
    with pytest.raises(ValueError, match="empty"):
        filled(8).sample(1)


@pytest.mark.parametrize(
    ("saved_capacity", "saved", "capacity", "expected"),
    [
        (8, 4, 4, [2, 3, 4, 5]),
        (4, 6, 8, [3, 4, 5, 6, 7]),
        (4, 4, 8, [1, 2, 3, 4, 5]),
        (4, 6, 4, [4, 5, 6, 7]),
        (4, 0, 4, [1]),
    ],
)
def test_loading_keeps_the_age_order(checkpoint, saved_capacity, saved, capacity, expected):
    buffer = filled(capacity, [99])
    buffer.load_state_dict(checkpoint(filled(saved_capacity, range(1, saved + 1))))
    buffer.add([saved + 1], [1, 1], [saved + 1, 0], [1, 0])
    assert held(buffer) == expected


def test_loading_at_the_same_capacity_keeps_the_pointer():
    buffer = filled(4)
    buffer.load_state_dict(with_counters(filled(4, range(6))) | {"iteration": 7})
    assert (buffer.ptr, buffer.size) == (2, 4)


def test_loading_into_a_smaller_buffer_warns(checkpoint):
    state, ring = checkpoint(filled(8, range(1, 7))), filled(4)
    with pytest.warns(UserWarning, match="2 of 6 rows were left out"):
        ring.load_state_dict(state)
    assert held(ring) == [3, 4, 5, 6]
    survivors = []
    for seed in range(150):
        reservoir = filled(4, eviction="reservoir", seed=seed)
        with pytest.warns(UserWarning, match="uniform subset"):
            reservoir.load_state_dict(checkpoint(filled(8, range(1, 7), seed=seed)))
        survivors += held(reservoir)
    assert np.bincount(np.array(survivors, int))[1:] == pytest.approx([100] * 6, abs=22)


def test_a_damaged_checkpoint_changes_nothing(checkpoint):
    buffer, state = filled(4, [1, 2, 3]), checkpoint(filled(4, [9]))
    with pytest.raises(ValueError, match="strategy must hold finite"):
        buffer.load_state_dict(state | {"strategies": [[math.inf, 0]]})
    del state["regrets"]
    with pytest.raises(ValueError, match="must have an entry 'regrets'"):
        buffer.load_state_dict(state)
    assert held(buffer) == [1, 2, 3]


def test_the_global_torch_seed_repeats_a_run():
    def run(seed):
        torch.manual_seed(seed)
        return filled(100, range(100)).sample(20)[0].tolist()

    assert run(1) == run(1) != run(2)


def test_a_rounding_error_below_zero_is_stored_as_zero():
    buffer, strategy = CFRBuffer(4, 1, 3), np.array([0.9, 0.1, 1 - 0.9 - 0.1], np.float32)
    row = ([0], [1, 1, 1], [0, 0, 0], strategy)
    buffer.load_state_dict({key: np.array([value]) for key, value in zip(KEYS, row, strict=True)})
    buffer.add(*row), buffer.extend(*([value] for value in row))
    assert buffer.rows().strategies[:, 2].tolist() == [0, 0, 0]
    assert strategy[2] < 0
    with pytest.raises(ValueError, match=r"strategy must hold .* got -1.0 at index 2"):
        buffer.add(*row[:3], [3, -1e-17, -1])


def test_only_an_illegal_action_may_have_a_regret_of_minus_infinity(tmp_path):
    buffer = CFRBuffer(2, 1, 3)
    for mask, regrets in [
        ([1, 1, 1], [0, 0, 0]),
        ([0, 1, 1], [-math.inf, 0, 0]),
        ([1, 1, 0], [1, -1, -math.inf]),
    ]:
        buffer.add([0], mask, regrets, [1, 0, 0])
    buffer.save(tmp_path / "cfr.npz")
    loaded = CFRBuffer.load(tmp_path / "cfr.npz", capacity=5)
    assert loaded.rows().regrets.tolist() == [[-math.inf, 0, 0], [1, -1, -math.inf]]
    for regrets in ([-math.inf, 0, 0], [0, 0, math.inf], [0, 0, math.nan]):
        with pytest.raises(
            ValueError, match="regrets must hold finite numbers, or -inf where legal_mask is 0"
        ):
            buffer.add([0], [1, 1, 0], regrets, [1, 0, 0])
    with pytest.raises(ValueError, match="regrets must hold finite"):
        buffer.load_state_dict(buffer.state_dict() | {"legal_masks": np.ones((2, 3))})
