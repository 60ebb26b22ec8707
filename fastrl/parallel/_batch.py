"""One step's observations, rewards and flags, as arrays over one block of memory."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastrl._spaces import Leaf, Opaque, Space

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)
_CACHE_LINE = 64
_REWARD, _FLAG = Leaf((), np.dtype(np.float64)), Leaf((), np.dtype(np.bool_))


class Batch:
    """The results of `count` environments, in the memory that `allocate(nbytes)` gives.

    Attributes:
        columns: For each leaf of the observation space, an array; or a list, if the leaf is `Opaque`.
        arrays: Everything that lies in the block.
    """

    def __init__(self, space: Space, count: int, allocate: Callable[[int], Any]) -> None:
        leaves = [leaf for _, leaf in space.leaves()]
        layout = [_REWARD, _FLAG, _FLAG, *(leaf for leaf in leaves if not isinstance(leaf, Opaque))]
        offsets = [0]
        for leaf in layout:
            nbytes = count * prod(leaf.shape) * leaf.dtype.itemsize
            offsets.append(offsets[-1] + nbytes + -nbytes % _CACHE_LINE)
        block = allocate(offsets.pop())
        self.arrays: list[NDArray[Any]] = [
            np.ndarray((count, *leaf.shape), leaf.dtype, block, offset)
            for leaf, offset in zip(layout, offsets, strict=True)
        ]
        self.rewards, self.terminated, self.truncated, *observations = self.arrays
        self.columns: list[Any] = [
            [None] * count if isinstance(leaf, Opaque) else observations.pop(0) for leaf in leaves
        ]
