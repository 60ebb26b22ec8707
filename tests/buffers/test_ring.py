import copy
import pickle
from collections import deque

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from numpy.testing import assert_array_equal
from scipy import stats

from fastrl import RingBuffer
from fastrl._core.buffers.field import Field
from fastrl._core.buffers.ring import Ring
from tests.layouts import FORMS

FIELDS = {"obs": ((2, 3), "float32"), "action": ((), "int64"), "flag": ((), "bool")}
NUMBER = {"number": ((), "int64")}


def row(number):
    return np.full((2, 3), number, np.float32), number, number % 2 == 1


def numbers(count, capacity, **options):
    buffer = RingBuffer(capacity, NUMBER, **options)
    buffer.extend(np.arange(count))
    return buffer


class RingAgainstDeque(RuleBasedStateMachine):
    @initialize(capacity=st.integers(1, 40))
    def build(self, capacity):
        self.buffer, self.model, self.next = self.make(capacity), deque(maxlen=capacity), 0

    def make(self, capacity, **options):
        return RingBuffer(capacity, FIELDS, seed=0, **options)

    def fresh(self, count):
        self.next += count
        self.model.extend(range(self.next - count, self.next))
        return np.arange(self.next - count, self.next)

    @rule(by_name=st.booleans())
    def add(self, by_name):
        obs, action, flag = row(int(self.fresh(1)[0]))
        self.buffer.add(obs, flag=flag, action=action) if by_name else self.buffer.add(obs, action, flag)

    @rule(count=st.integers(0, 100))
    def extend(self, count):
        new = self.fresh(count)
        self.buffer.extend(np.broadcast_to(new[:, None, None], (count, 2, 3)), new, flag=new % 2)

    @rule()
    def refuse(self):
        with pytest.raises(ValueError, match="flag"):
            self.buffer.add(np.full((2, 3), -1), -1, 2)

    @rule()
    def clear(self):
        self.buffer.clear()
        self.model.clear()

    @rule()
    def pickle(self):
        self.buffer = pickle.loads(pickle.dumps(self.buffer))

    @rule(more=st.integers(0, 9))
    def resize(self, more):
        state, capacity = self.buffer.state_dict(), max(len(self.model) + more, 1)
        self.buffer, self.model = self.make(capacity), deque(self.model, capacity)
        self.buffer.load_state_dict(state)

    @precondition(lambda self: self.model)
    @rule(data=st.data(), replace=st.booleans())
    def sample(self, data, replace):
        count = data.draw(st.integers(1, 50 if replace else len(self.model)))
        batch = self.buffer.sample(count, replace=replace)
        assert set(batch.action) <= set(self.model)
        assert replace or len(set(batch.action)) == count
        assert (batch.obs == batch.action[:, None, None]).all()
        assert all(array.flags.c_contiguous and len(array) == count for array in batch)

    @rule(data=st.data())
    def take(self, data):
        size = len(self.model)
        indices = data.draw(st.lists(st.integers(-size, size - 1), max_size=6)) if size else []
        assert self.buffer.take(indices).action.tolist() == [self.model[index] for index in indices]

    @invariant()
    def holds_the_newest_rows_in_order(self):
        rows = self.buffer.rows()
        assert len(self.buffer) == len(self.model)
        assert rows.action.tolist() == rows.obs[:, 1, 2].tolist() == list(self.model)
        assert_array_equal(rows.flag, rows.action % 2)


TestRingAgainstDeque = RingAgainstDeque.TestCase


@pytest.mark.parametrize("eviction", ["fifo", "reservoir"])
@pytest.mark.parametrize("indices", [3, [[0, 9], [-10, 4]], np.uint8([7, 7]), torch.tensor([1]), range(10)])
def test_take_indexes_the_rows(eviction, indices):
    buffer = numbers(37, 10, eviction=eviction)
    assert_array_equal(buffer.take(indices).number, buffer.rows().number[np.asarray(indices)], strict=True)


@pytest.mark.parametrize(
    ("indices", "error", "message"),
    [
        ([0, 5], IndexError, "indices must lie within the 5 stored rows, got 5"),
        ([-6], IndexError, "got -6"),
        ([True, False], TypeError, "indices must be integers, got bool"),
        ([0.5], TypeError, "indices must be integers, got float64"),
    ],
)
def test_take_refuses_what_is_no_index(indices, error, message):
    with pytest.raises(error, match=message):
        numbers(5, 10).take(indices)


DTYPES = "? i1 u1 i2 u4 i4 i8 u8 f2 f4 f8 c8 c16 S3 U2 M8[s] i2,f8"


@given(st.data(), st.lists(st.sampled_from(DTYPES.split()), min_size=1, max_size=4))
def test_any_shapes_and_dtypes_come_back_exactly(tmp_path, data, dtypes):
    shapes = array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=9)
    columns = [data.draw(arrays(np.dtype(dtype), (3, *data.draw(shapes)))) for dtype in dtypes]
    buffer = RingBuffer(6, {f"f{i}": (column.shape[1:], column.dtype) for i, column in enumerate(columns)})
    for index in range(3):
        buffer.add(*[column[index] for column in columns])
    buffer.extend(*columns)
    buffer.save(tmp_path / "ring.npz")
    for stored, column in zip(RingBuffer.load(tmp_path / "ring.npz").rows(), columns, strict=True):
        assert (stored.dtype, stored.shape[1:]) == (column.dtype, column.shape[1:])
        assert repr(stored.tolist()) == repr(column.tolist() * 2)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_is_stored_alike(form):
    columns = np.arange(12, dtype="f4").reshape(2, 2, 3), np.array([5, -7]), np.array([True, False])
    buffer = RingBuffer(4, FIELDS)
    buffer.extend(*map(FORMS[form], columns))
    for index in range(2):
        buffer.add(*[FORMS[form](column[index, ...]) for column in columns])
    for stored, column in zip(buffer.rows(), columns, strict=True):
        assert_array_equal(stored, np.concatenate([column, column]), strict=True)


def test_a_list_may_mix_kinds_of_numbers():
    buffer = RingBuffer(2, {"x": (7, "float32")})
    plain = [0.5, 1, True, np.float32(2), np.float64(3), np.int64(4), np.True_]
    buffer.add(plain)
    buffer.add([*plain[:6], torch.ones((), requires_grad=True)])
    assert buffer.rows().x.tolist() == [[0.5, 1, 1, 2, 3, 4, 1]] * 2


@pytest.mark.parametrize(
    ("dtype", "value", "error", "message"),
    [
        ("uint8", 256, ValueError, r"x must hold integers in \[0, 255\], got 256"),
        ("uint8", -1, ValueError, "x must hold integers"),
        ("uint64", -1, ValueError, "x must hold integers"),
        ("int32", 2**31, ValueError, "x must hold integers"),
        ("int64", 2**63, ValueError, "x must hold integers"),
        ("int64", 2**70, TypeError, "x must hold numbers that fit int64"),
        ("int64", 1.5, ValueError, "x must hold integers.*got 1.5"),
        ("int64", np.nan, ValueError, "x must hold integers"),
        ("bool", 2, ValueError, "x must hold booleans"),
        ("float32", 1e39, ValueError, "x must hold numbers that fit float32, got 1e"),
        ("float16", 1e5, ValueError, "x must hold numbers that fit float16"),
        ("float32", None, TypeError, "x must hold numbers.*None"),
        ("float32", "1", TypeError, "x must hold numbers"),
        ("float32", 1j, TypeError, "x must hold numbers"),
        ("float32", [1.0], ValueError, r"x must have shape"),
        ("U2", "abc", ValueError, "x must hold values that fit"),
    ],
)
def test_a_value_that_would_change_is_refused_and_changes_nothing(dtype, value, error, message):
    buffer = RingBuffer(1, {"first": ((), "int8"), "x": ((), dtype)})
    buffer.add(1, np.zeros((), dtype))
    with pytest.raises(error, match=message):
        buffer.add(9, value)
    with pytest.raises(error, match=message):
        buffer.extend([9], [value])
    assert buffer.rows().first.tolist() == [1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda b: b.add(*row(0)[:2]), TypeError, "no value for flag"),
        (lambda b: b.add(*row(0), 1), TypeError, "got 4 values"),
        (lambda b: b.add(*row(0), action=1), TypeError, "an unexpected action="),
        (lambda b: b.add(7, 0, False), ValueError, r"obs must have shape \(2, 3\), got \(\)"),
        (lambda b: b.extend(*row(0)), ValueError, r"obs must have shape \(rows, 2, 3\), got \(2, 3\)"),
        (lambda b: b.extend(np.zeros((2, 2, 3)), [1], [0, 0]), ValueError, r"action must have shape \(2,\)"),
        (lambda b: b.sample(0), ValueError, "batch_size must be at least 1, got 0"),
        (lambda b: b.sample(2.0), TypeError, "batch_size must be an integer"),
        (lambda b: b.sample(10**15), MemoryError, "batch_size 1000000000000000 needs"),
        (lambda b: b.sample(2, replace=False), ValueError, "batch_size must be at most the 1 stored"),
        (lambda b: b.sample(1, replace="no"), TypeError, "replace must be True or False"),
        (lambda b: b.sample(2, out=b.rows()), ValueError, r"out.obs must have shape \(2, 2, 3\)"),
        (lambda b: b.sample(1, out=b.rows()[:2]), TypeError, "out must be a tuple"),
    ],
)
def test_bad_calls_are_named_and_leave_even_the_random_state(call, error, message):
    buffer = RingBuffer(4, FIELDS, seed=0)
    buffer.add(*row(3))
    before = pickle.dumps(buffer)
    with pytest.raises(error, match=message):
        call(buffer)
    assert pickle.dumps(buffer) == before


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"capacity": 0}, ValueError, "capacity must be at least 1, got 0"),
        ({"capacity": 1e6}, TypeError, "capacity must be an integer"),
        ({"capacity": 10**13}, MemoryError, "capacity 10000000000000 needs"),
        ({"capacity": 10**30}, ValueError, "capacity must be at most"),
        ({"fields": {}}, ValueError, "fields must have at least one"),
        ({"fields": [("x", "f4")]}, TypeError, "fields must be a dict"),
        ({"fields": {"not valid": ((), "f4")}}, ValueError, "fields must have identifiers"),
        ({"fields": {"x": "f4"}}, TypeError, r"fields\['x'\] must be a \(shape, dtype\) pair"),
        ({"fields": {"x": ((-1,), "f4")}}, ValueError, r"shape of fields\['x'\] must be at least 0"),
        ({"fields": {"x": ((2**40, 2**40), "f4")}}, MemoryError, "one row of these fields needs"),
        ({"fields": {"x": ((), object)}}, TypeError, "dtype of fixed size"),
        ({"fields": {"x": ((), "floot")}}, TypeError, "dtype of fixed size"),
        ({"fields": {"x": ((), "U3")}, "device": "cpu"}, TypeError, "x must have a dtype of torch's"),
        ({"eviction": "lru"}, ValueError, "eviction must be one of 'fifo', 'reservoir', got 'lru'"),
        ({"device": "gpu"}, ValueError, "device must be an available torch device"),
        ({"seed": -1}, ValueError, "seed must be at least 0"),
    ],
)
def test_bad_construction_is_named(change, error, message):
    with pytest.raises(error, match=message):
        RingBuffer(**{"capacity": 4, "fields": FIELDS} | change)


def test_sampling_more_than_is_stored_repeats_rows_and_an_empty_buffer_refuses():
    assert sorted(set(numbers(3, 8, seed=0).sample(64).number)) == [0, 1, 2]
    with pytest.raises(ValueError, match="empty"):
        numbers(0, 8).sample(1)


@pytest.mark.parametrize("replace", [True, False])
def test_each_position_of_a_batch_is_uniform(replace):
    buffer = numbers(25, 10, seed=1)
    draws = np.array([buffer.sample(7, replace=replace).number for _ in range(3000)]) - 15
    assert min(stats.chisquare(np.bincount(column, minlength=10)).pvalue for column in draws.T) > 1e-3


def test_a_reservoir_keeps_each_row_with_equal_probability_in_age_order():
    kept = np.array(
        [numbers(1000, 100, eviction="reservoir", seed=seed).rows().number for seed in range(400)]
    )
    assert (np.diff(kept) > 0).all()
    assert kept.mean() == pytest.approx(499.5, abs=4)
    assert stats.chisquare(np.bincount(kept.ravel(), minlength=1000)).pvalue > 1e-3


def test_a_reservoir_is_the_same_from_add_and_from_extend():
    one_by_one = numbers(0, 10, eviction="reservoir", seed=5)
    for number in range(200):
        one_by_one.add(number)
    assert_array_equal(one_by_one.rows(), numbers(200, 10, eviction="reservoir", seed=5).rows())


def test_a_field_has_numpys_own_dtype_object_which_the_quick_conversion_needs():
    assert RingBuffer(1, {"x": (2, ">f4")}).rows().x.dtype is np.dtype(np.float32)


def test_one_seed_gives_one_stream():
    pinned = [398, 709, 62, 874]
    assert numbers(1000, 1000, seed=0).sample(4).number.tolist() == pinned
    assert numbers(1000, 1000, seed=np.random.default_rng(0)).sample(4).number.tolist() == pinned


def test_results_are_the_callers_unless_it_passes_out():
    buffer = numbers(1000, 1000, seed=0, device="cpu")
    first = buffer.sample(50)
    kept = copy.deepcopy(first)
    buffer.extend(np.arange(1000, 2000))
    buffer.sample(50)
    assert torch.equal(first.number, kept.number)
    assert buffer.sample(50, out=first) is first
    assert first.number.min() >= 1000


def test_tensors_arrive_on_the_device():
    assert numbers(3, 3, device="meta").sample(2).number.device.type == "meta"


@pytest.mark.parametrize(("count", "length"), [(1000, 1), (3, 5000)])
def test_a_row_may_have_very_many_fields_or_very_long_lists(count, length):
    buffer = RingBuffer(3, {f"f{i}": (length, "float32") for i in range(count)})
    values = np.arange(count * length, dtype=np.float32).reshape(count, length)
    buffer.add(*values.tolist())
    buffer.add(values[0], *values[1:].tolist())
    buffer.add(*values.astype(np.float64))
    assert_array_equal(buffer.sample(3, replace=False), values[:, None].repeat(3, axis=1))


def test_the_memory_of_a_large_batch_is_reused_only_once_nothing_shows_it():
    buffer = RingBuffer(64, {"x": (1000, "float32")}, seed=0)
    buffer.extend(np.arange(64_000).reshape(64, 1000))
    views = [lambda x: x, lambda x: x[3:, ::2].T, memoryview, torch.from_numpy, torch.from_dlpack]
    kept = [view(buffer.sample(32).x) for view in views]
    copies = [np.asarray(view).copy() for view in kept]
    addresses = {buffer.sample(32).x.ctypes.data for _ in range(5)}
    assert len(addresses) == 1
    for size in range(20, 120):  # more sizes than there are blocks
        buffer.sample(size)
    for view, values in zip(kept, copies, strict=True):
        assert_array_equal(np.asarray(view), values)


def test_rows_come_back_whole_from_over_a_gigabyte():
    fields = [Field("number", (), np.dtype(np.int64)), Field("rest", (1000,), np.dtype(np.uint8))]
    ring = Ring(fields, 1_100_000, seed=0)
    ring.set_counts(1_100_000, 1_100_000)  # untouched pages read as zeros, and take no memory
    ring.extend((np.arange(5000), np.arange(5000)[:, None].repeat(1000, 1) % 251), {})
    slots = np.random.default_rng(0).integers(5000, size=1001)
    number, rest = ring.take(slots)
    assert_array_equal(number, slots)
    assert (rest == slots[:, None] % 251).all()


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("uint64", [2**63 + 5, 7]), ("int64", [2**53 + 1, 2.0]), ("int64", [np.uint64(2**60 + 1), np.int8(-1)])],
)
def test_large_integers_in_a_mixed_list_are_kept_exactly(dtype, values):
    buffer = RingBuffer(2, {"x": (2, dtype)})
    buffer.add(values)
    buffer.load_state_dict(buffer.state_dict() | {"rows.x": [values]})
    assert buffer.rows().x.tolist() == [list(map(int, values))]
    buffer.add(values), buffer.extend([values])
    assert buffer.rows().x.tolist() == [list(map(int, values))] * 2
    for wrong in ([-(2**63) - 1, 2.0], [2**53 + 1, 2.5], [2**53 + 1, np.inf], [2**63, -1]):
        with pytest.raises((TypeError, ValueError), match="x must hold"):
            buffer.add(wrong)


def test_the_arrays_of_out_must_not_overlap():
    buffer, x = RingBuffer(1, {"a": ((), int), "b": ((), int)}), np.zeros(4, int)
    buffer.add(3, 8)
    for out in [(x[:2], x[:2]), (x[:2], x[1:3]), (x[:2], torch.from_numpy(x)[:2])]:
        with pytest.raises(ValueError, match=r"out\.b must have memory of its own"):
            buffer.sample(2, out=out)
    buffer.sample(2, out=(x[:2], x[2:]))
    assert x.tolist() == [3, 3, 8, 8]


def test_torch_notices_a_batch_refilled_before_backward():
    buffer = RingBuffer(1, {"x": ((), "float32")}, device="cpu")
    buffer.add(3)
    batch = buffer.sample(1)
    loss = (torch.ones(1, requires_grad=True) * batch.x).sum()
    buffer.add(7)
    buffer.sample(1, out=batch)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        batch = buffer.sample(1)
    assert buffer.sample(1, out=batch).x == 7
