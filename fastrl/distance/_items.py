"""Turns what the caller passed into the contiguous steps that the kernels read."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_array, as_dtype, as_numbers, describe
from fastrl._core.distance.kernels import all_finite
from fastrl._core.memory import check_fits
from fastrl._core.tensors import is_tensor

Array: TypeAlias = NDArray[Any]
Reader: TypeAlias = Callable[[str, object], Array]

FLOAT64 = np.dtype(np.float64)
_TEXT = (str, bytes, bytearray)
_LARGE = 1 << 24  # values, below which it is not worth asking whether a copy fits


def as_codes(name: str, value: object) -> Array:
    """Numbers as they are, and text or bytes as their codes. Strings in a list or array are rows."""
    if isinstance(value, str):
        try:
            value = value.encode("latin-1")
        except UnicodeEncodeError as error:
            return np.frombuffer(error.object.encode("utf-32-le", "surrogatepass"), "<u4")
    if isinstance(value, bytes | bytearray):
        return np.frombuffer(value, np.uint8)
    array = as_array(name, value)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "SU":
        raise TypeError(f"{name} must be text or bytes, or hold real numbers, got {describe(value)}.")
    rows = value if isinstance(value, list | tuple) and array.ndim == 1 else array.ravel().tolist()
    if not all(isinstance(row, _TEXT) for row in rows):
        raise TypeError(f"{name} must hold either strings or numbers, got {describe(value)}.")
    lengths = sorted({len(row) for row in rows}) or [1]
    if len(lengths) > 1:
        raise ValueError(f"{name} must hold strings of one length, got {lengths[0]} and {lengths[-1]}.")
    codes = as_codes(name, _join(rows))
    return codes.reshape(array.shape if lengths == [1] else (*array.shape, *lengths))


def _join(texts: Sequence[Any]) -> str | bytes:
    try:
        return b"".join(texts)
    except TypeError:
        return "".join(text if isinstance(text, str) else text.decode("latin-1") for text in texts)


def as_symbols(name: str, value: object) -> Array:
    """Integers to compare for equality. Floats pass if they are whole numbers."""
    codes = as_codes(name, value)
    return convert(name, codes, np.dtype(np.int64)) if codes.dtype.kind == "f" else codes


def convert(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    if array.size > _LARGE and not (array.dtype == dtype and array.flags.c_contiguous):
        check_fits(f"{name} of shape {array.shape}, as {dtype},", array.size * dtype.itemsize)
    return as_dtype(name, array, dtype)


def common_dtype(arrays: Sequence[Array]) -> np.dtype[Any]:
    """The type in which values of all the arrays can be compared exactly."""
    dtypes = {array.dtype for array in arrays}
    dtype = np.result_type(*dtypes)
    if dtype.kind == "f" and all(each.kind != "f" for each in dtypes):  # uint64 beside a signed type
        signed = any(array.size and array.min() < 0 for array in arrays)
        return np.dtype(np.int64 if signed else np.uint64)
    return dtype


def check_sequence(name: str, shape: tuple[int, ...]) -> int:
    """The number of values in a step of a DTW sequence."""
    if len(shape) not in (1, 2):
        hint = " Flatten each step with reshape(L, -1)." if shape else ""
        raise ValueError(f"{name} must have shape (L,) or (L, D), got {shape}.{hint}")
    if 0 in shape:
        raise ValueError(f"{name} must not be empty, got shape {shape}.")
    return shape[1] if len(shape) == 2 else 1


def check_finite(name: str, steps: Array) -> None:
    if not all_finite(steps):
        where = np.unravel_index(np.argmin(np.isfinite(steps)), steps.shape)
        raise ValueError(f"{name} must be finite, got {steps[where]} at step {where[0]}.")


@dataclass
class Items:
    """A collection: item i is rows starts[i] to starts[i + 1] of `steps`. For Hamming an item is one row."""

    name: str
    steps: Array
    starts: NDArray[np.int64]
    shape: tuple[int, ...]  # of the first item

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def width(self) -> int:
        return self.steps.shape[1]

    def item(self, index: int) -> Array:
        return self.steps[self.starts[index] : self.starts[index + 1]]

    def check_finite(self) -> None:
        if not all_finite(self.steps):
            step = np.argmin(np.isfinite(self.steps).all(axis=1))
            index = int(np.searchsorted(self.starts, step, "right")) - 1
            check_finite(f"{self.name}[{index}]", self.item(index))


def as_collection(name: str, value: object) -> Array | Sequence[Any]:
    """One array whose first axis runs over the items, or else a sequence of them."""
    if isinstance(value, list | tuple):
        return value
    if hasattr(value, "__array__") or is_tensor(value):
        array = as_array(name, value)
        if array.ndim > 1 and array.dtype.kind != "O":
            return array
        if array.ndim and (array.dtype.kind in "OSUT" or not len(array)):
            return array.tolist()
    elif isinstance(value, Iterable) and not isinstance(value, (*_TEXT, Mapping, Set)):
        return list(value)
    error = ValueError if isinstance(value, np.ndarray) or is_tensor(value) else TypeError
    raise error(
        f"{name} must be a list of items, or an array with one item in each row, got {describe(value)}. "
        f"For a single item, pass [{name}]."
    )


def read_items(name: str, collection: Array | Sequence[Any], read: Reader, *, sequences: bool) -> Items:
    """The items, as sequences of steps for DTW or else as single rows of one shape."""
    if not len(collection):
        return Items(name, np.empty((0, 0), np.uint8), np.zeros(1, np.int64), ())
    if isinstance(collection, np.ndarray):
        values = read(name, collection)
        if values.size > _LARGE and not values.flags.c_contiguous:
            values = convert(name, values, values.dtype)
        shapes = [values.shape[1:]]
    elif read is not as_numbers and all(isinstance(item, _TEXT) for item in collection):
        values = read(name, _join(collection))
        shapes = [(len(item),) for item in collection]
    else:
        arrays = [read(f"{name}[{index}]", item) for index, item in enumerate(collection)]
        shapes = [array.shape for array in arrays]
        dtype = common_dtype(arrays)
        check_fits(f"A copy of {name}", sum(array.size for array in arrays) * dtype.itemsize)
        values = np.concatenate([as_dtype(name, array, dtype) for array in arrays], axis=None)

    width = _step_width(name, shapes) if sequences else _row_width(name, shapes)
    starts = np.zeros(len(collection) + 1, np.int64)
    starts[1:] = [shape[0] for shape in shapes] if sequences else 1
    np.cumsum(starts, out=starts)
    return Items(name, values.reshape(starts[-1], width), starts, shapes[0])


def _step_width(name: str, shapes: list[tuple[int, ...]]) -> int:
    width = check_sequence(f"{name}[0]", shapes[0])
    for shape in dict.fromkeys(shapes):
        if len(shape) not in (1, 2) or 0 in shape or prod(shape[1:]) != width:
            item = f"{name}[{shapes.index(shape)}]"
            check_same_width(item, check_sequence(item, shape), f"{name}[0]", width)
    return width


def _row_width(name: str, shapes: list[tuple[int, ...]]) -> int:
    if not shapes[0]:
        raise ValueError(
            f"{name}[0] must be an array or text, got a number. For a single item, pass [{name}]."
        )
    if shapes.count(shapes[0]) < len(shapes):
        index = next(index for index, shape in enumerate(shapes) if shape != shapes[0])
        check_same_shape(f"{name}[{index}]", shapes[index], f"{name}[0]", shapes[0])
    return prod(shapes[0])


def check_same_width(name: str, width: int, other: str, other_width: int) -> None:
    if width != other_width:
        raise ValueError(
            f"{name} must have as many values in a step as {other}, {other_width}, got {width}. "
            "Time is the first axis."
        )


def check_same_shape(name: str, shape: tuple[int, ...], other: str, other_shape: tuple[int, ...]) -> None:
    if shape != other_shape:
        raise ValueError(f"{name} must have the shape of {other}, {other_shape}, got {shape}.")
