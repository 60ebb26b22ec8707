"""`add` reads arrays, tensors and lists without NumPy, and must agree with its casts."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

import fastrl
from tests.layouts import FORMS

DTYPES = ["float32", "float64", "int64", "int32", "int8", "uint8", "bool", "float16", "int16"]
WAYS = {name: form for name, form in FORMS.items() if name != "float64"} | {
    "plain": np.array,
    "broadcast": lambda a: np.broadcast_to(a, a.shape),
    "list of arrays": lambda a: list(a) if a.ndim else a[()],
    "list of tensors": lambda a: list(torch.tensor(a)) if a.ndim else torch.tensor(a),
    "strided tensor": lambda a: torch.tensor(np.stack([a, a], -1))[..., 1],
    "transposed tensor": lambda a: torch.tensor(a.T.copy()).permute(*range(a.ndim)[::-1]) if a.ndim else a,
}


def cast(values, dtype):
    """None if a value would change by more than a float's rounding."""
    with np.errstate(all="ignore"):
        result = values.astype(dtype)
    if result.dtype.kind == "f":
        return result if (np.isfinite(result) == np.isfinite(values)).all() else None
    return result if result.tolist() == values.tolist() else None


@pytest.mark.parametrize("way", WAYS)
@given(data=st.data(), source=st.sampled_from(DTYPES), stored=st.sampled_from(DTYPES), many=st.booleans())
def test_a_value_is_stored_as_its_cast_or_refused(way, data, source, stored, many):
    shape = data.draw(array_shapes(min_dims=many, max_dims=3, max_side=4))
    small = arrays(np.uint8, shape, elements=st.integers(0, 1)).map(lambda a: a.astype(source))
    values = data.draw(arrays(source, shape) | small)
    buffer = fastrl.RingBuffer(4, {"flag": ((), "bool"), "x": (shape[many:], stored)})
    write = buffer.extend if many else buffer.add
    expected = cast(values, stored)
    if expected is None:
        with pytest.raises(ValueError, match="x must hold"):
            write(np.ones(shape[:many], bool), WAYS[way](values))
        assert len(buffer) == 0
    else:
        write(np.ones(shape[:many], bool), WAYS[way](values))
        assert_array_equal(buffer.rows().x, expected if many else expected[None], strict=True)


@pytest.mark.usefixtures("simd")
@pytest.mark.parametrize("length", [*range(1, 11), 31, 32, 33, 41, 376, 3000])
def test_float64_is_rounded_and_an_overflow_is_found_anywhere(length):
    buffer = fastrl.RingBuffer(1, {"x": (length, "float32"), "y": (length, "float32")})
    values = np.random.default_rng(length).normal(size=length)
    for at in sorted({0, length // 2, length - 1}):
        changed = values.copy()
        changed[at] = -np.inf
        buffer.add(values, changed)
        changed[at] = -1e39
        with pytest.raises(ValueError, match=f"y must hold numbers that fit float32.* at index {at}"):
            buffer.add(values, changed)
        changed[at] = -np.inf
        assert_array_equal(np.concatenate(buffer.rows()), np.float32([values, changed]))


def test_a_tensor_whose_sign_change_is_put_off():
    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    buffer = fastrl.RingBuffer(1, {"x": (2, "float32"), "y": ((), "float32"), "z": (1, "float32")})
    for _ in range(2):  # the first tensor of a process is read by way of NumPy
        buffer.add(negated, negated[1], negated[:1])
        assert [column.tolist() for column in buffer.rows()] == [[[-2, -4]], [-4], [[-2]]]


@pytest.mark.parametrize("make", [lambda t: t.to("meta"), lambda t: t.to_sparse()])
def test_a_tensor_without_plain_memory_is_refused(make):
    buffer = fastrl.RingBuffer(2, {"x": (2, "float32")})
    buffer.add(torch.ones(2))
    with pytest.raises(TypeError, match="x must be a dense tensor"):
        buffer.add(make(torch.ones(2)))
    assert len(buffer) == 1


@pytest.mark.parametrize(
    "value", [[[1, 2], [3]], [[1, 2], 3], [np.ones(2), np.ones(3)], [[1, 2]], torch.ones(4)]
)
def test_a_wrong_shape_is_refused(value):
    buffer = fastrl.RingBuffer(2, {"x": ((2, 2), "float32")})
    with pytest.raises(ValueError, match="x must"):
        buffer.add(value)
    assert len(buffer) == 0
