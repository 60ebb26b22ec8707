"""Turns a collection into the contiguous steps that the kernels read."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_array, as_dtype, describe
from fastrl._core.distance.arguments import (
    all_finite,
    check_finite,
    check_same_shape,
    check_same_width,
    check_sequence,
    common_dtype,
    convert,
    join_texts,
)
from fastrl._core.memory import check_fits
from fastrl._core.tensors import is_tensor

Array: TypeAlias = NDArray[Any]
Reader: TypeAlias = Callable[[str, object], Array]

_TEXT = (str, bytes, bytearray)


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
        values = convert(name, values, values.dtype)
        shapes = [values.shape[1:]]
    elif all(isinstance(item, _TEXT) for item in collection):
        read(f"{name}[0]", collection[0])  # if text is refused, name an item
        values = read(name, join_texts(collection))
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
