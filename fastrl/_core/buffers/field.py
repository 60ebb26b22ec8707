"""The description of one field of a row."""

from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_AXES = 15  # layout.pxd has room for these, a batch axis and a stack axis


class Field(NamedTuple):
    """A name, a shape and a dtype, with any constraint on its values.

    Attributes:
        rule: For a float32 field. "non-negative" stores a rounding error below 0 as 0. "masked" is finite, or
            minus infinity where the field before it, of the same shape, is 0.
        bounds: For an int64 field: the lowest and the highest value of each element, shape (2, *shape).
        squeeze: For a vector: `add` also takes a batch of one, and a number for a vector of one.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    rule: Literal["finite", "non-negative", "binary", "masked"] | None = None
    bounds: NDArray[np.int64] | None = None
    squeeze: bool = False

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize
