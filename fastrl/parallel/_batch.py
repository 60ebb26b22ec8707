"""One step's observations, rewards and flags, as arrays over one block of memory."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)
_CACHE_LINE = 64


class Leaf(NamedTuple):
    """A part of a space that is neither a Dict nor a Tuple. Its shape is None unless it is an array."""

    path: tuple[Any, ...]
    shape: tuple[int, ...] | None
    dtype: Any

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)


def leaves_of(space: Space[Any], path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from leaves_of(part, (*path, key))
    else:
        yield Leaf(path, space.shape if isinstance(space, ARRAY_SPACES) else None, space.dtype)


def nest(space: Space[Any], values: Iterator[Any]) -> Any:
    """The values of the leaves, put in the space's dicts and tuples."""
    if isinstance(space, ARRAY_SPACES):
        return next(values)
    if isinstance(space, spaces.Dict):
        return {key: nest(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(part, values) for part in space.spaces)
    return next(values)


class Batch:
    """The results of `count` environments, in the memory that `allocate(nbytes)` gives.

    Attributes:
        columns: For each leaf, an array; or a list, where the leaf (text, a graph) has no fixed size.
        arrays: Everything that lies in the block.
    """

    def __init__(self, leaves: list[Leaf], count: int, allocate: Callable[[int], Any]) -> None:
        fields = [((), np.float64), ((), np.bool_), ((), np.bool_)]
        layout = [*fields, *((leaf.shape, leaf.dtype) for leaf in leaves if leaf.shape is not None)]
        offsets = [0]
        for shape, dtype in layout:
            nbytes = count * prod(shape) * np.dtype(dtype).itemsize
            offsets.append(offsets[-1] + nbytes + -nbytes % _CACHE_LINE)
        block = allocate(offsets.pop())
        self.arrays: list[NDArray[Any]] = [
            np.ndarray((count, *shape), dtype, block, offset)
            for (shape, dtype), offset in zip(layout, offsets, strict=True)
        ]
        self.rewards, self.terminated, self.truncated, *observations = self.arrays
        self.columns: list[Any] = [
            [None] * count if leaf.shape is None else observations.pop(0) for leaf in leaves
        ]
