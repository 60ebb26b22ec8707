"""Between an environment's spaces and the arrays that a network reads and writes."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_dtype, as_flags, as_numbers, check_shape, describe
from fastrl._spaces import Keys, Leaf, Opaque, Space, as_space
from fastrl.agents._nn.arrays import Array, Mask

_FLOAT32, _INT64, _UINT8 = map(np.dtype, (np.float32, np.int64, np.uint8))


class ObsEncoder:
    """Turns observations into rows of `shape`.

    An array keeps its shape. Discrete values become one-hot, and the parts of a Dict or Tuple are flattened
    and joined. Rows are float32, except that a uint8 array stays uint8 to keep buffers small.

    Attributes:
        columns: The place of each leaf in a flattened row.
        plain: Whether a row is the observation itself.
        blank_padding: Whether the environment's own frame stacks start with blank frames, as ale-py's do.
    """

    blank_padding = False

    def __init__(self, space: object) -> None:
        self.space: Space = as_space("The observation space", space, opaque=True)
        self.leaves = list(self.space.leaves())
        for path, leaf in self.leaves:
            if isinstance(leaf, Opaque):
                raise ValueError(
                    "The observation space must be made of Box, Discrete, MultiDiscrete, MultiBinary, Dict "
                    f"and Tuple, got {space}."
                )
            if wrong := [key for key in path if not isinstance(key, str | int)]:
                raise ValueError(f"The observation space's keys must be strings, got {describe(wrong[0])}.")
        *_, width = edges = [0, *accumulate(_width(leaf) for _, leaf in self.leaves)]
        self.columns = [slice(*pair) for pair in pairwise(edges)]
        if not width:
            raise ValueError("The observation space must hold at least one number, got an empty one.")
        path, first = self.leaves[0]
        self.plain = not path and first.bounds is None and bool(first.shape)
        self.shape = first.shape if self.plain else (width,)
        self.dtype = _packed_dtype(first) if self.plain else _FLOAT32

    def lead(self, obs: object) -> tuple[int, ...]:
        """The axes that `obs` has in front of those of a single observation."""
        path, leaf = self.leaves[0]
        _, values = _look_up(obs, path)
        return values.shape[: max(0, values.ndim - len(leaf.shape))]

    def encode(self, obs: object, lead: tuple[int, ...]) -> Array:
        """A new array with a row for each observation along the leading axes, which become one."""
        if (
            self.plain
            and type(obs) is np.ndarray
            and (obs.shape, obs.dtype) == (lead + self.shape, self.dtype)
        ):
            return obs.reshape(-1, *self.shape).copy()
        rows, blocks = math.prod(lead), []
        for path, leaf in self.leaves:
            name, values = _look_up(obs, path)
            check_shape(name, values, (*lead, *leaf.shape))
            values = values.reshape(rows, math.prod(leaf.shape))
            if leaf.bounds is None:
                blocks.append(as_dtype(name, values, self.dtype))
            else:
                blocks.append(_one_hot(name, values, *leaf.bounds.reshape(2, -1)))
        return np.concatenate(blocks, axis=1).reshape(rows, *self.shape)

    def packed_space(self) -> dict[int, Leaf]:
        """The shape and dtype in which to store each leaf that `pack` gives."""
        return {i: Leaf((math.prod(x.shape),), _packed_dtype(x)) for i, (_, x) in enumerate(self.leaves)}

    def pack(self, rows: Array) -> list[Array]:
        """Flat rows as leaves that take less room: bytes as bytes, and a one-hot value as its column."""
        packed = []
        for columns, (_, leaf) in zip(self.columns, self.leaves, strict=True):
            block = rows[:, columns]
            if leaf.bounds is not None:
                block = block.nonzero()[1].reshape(len(rows), math.prod(leaf.shape))
            packed.append(block)
        return packed

    def unpack(self, packed: Sequence[Array]) -> Array:
        """The inverse of `pack`, for any leading axes."""
        rows = np.zeros((*packed[0].shape[:-1], *self.shape), np.float32)
        for i, (_, leaf) in enumerate(self.leaves):
            if leaf.bounds is None:
                rows[..., self.columns[i]] = packed[i]
            else:
                np.put_along_axis(rows[..., self.columns[i]], packed[i], 1, axis=-1)
        return rows


class ActionDecoder:
    """Turns a network's indices or vectors into an environment's actions.

    Attributes:
        size: The number of Discrete actions, their sum over a MultiDiscrete, or the entries of a Box.
        discrete: Whether the space is Discrete or, if `multi` too, MultiDiscrete.
        counts, offsets: Of each discrete choice: how many actions it has, and its first column among `size`.
        shape: Of a network's action, which is int64 if `discrete` and else float32.
        scaling: (2, size): an action is the first row plus the second times the network's vector.
        masked: Whether the network was trained under action masks, and so knows nothing of forbidden actions.
    """

    scaling: Array | None = None
    masked = False

    def __init__(self, space: object) -> None:
        leaf = as_space("The action space", space, opaque=True)
        self.counts: list[int] = []
        if isinstance(leaf, Leaf) and leaf.bounds is not None and 0 not in leaf.shape:
            first, last = leaf.bounds.reshape(2, -1)
            self.start, self.counts = first if leaf.shape else first.item(), (last - first + 1).tolist()
            self.size = sum(self.counts)
        elif isinstance(leaf, Leaf) and leaf.limits is not None and 0 not in leaf.shape:
            self.size = math.prod(leaf.shape)
            # In the dtype and shape of one row of actions, which NumPy clips without casts or broadcasting.
            self.low, self.high = (np.nan_to_num(limit).reshape(1, -1) for limit in leaf.limits)
        else:
            raise ValueError(
                f"The action space must be Discrete, MultiDiscrete or a Box of floats, got {space}."
            )
        self.space = leaf
        self.discrete = leaf.bounds is not None
        self.multi = self.discrete and bool(leaf.shape)
        self.offsets = np.array([0, *accumulate(self.counts[:-1])])
        self.shape = (len(self.counts),) if self.multi else () if self.discrete else (self.size,)

    @property
    def kind(self) -> str:
        """Gymnasium's name for the space."""
        return "MultiDiscrete" if self.multi else "Discrete" if self.discrete else "Box"

    def argmax(self, outputs: Array, mask: Mask = None) -> Array:
        """From (B, size) to the allowed action of each choice that has the highest output."""
        if mask is not None:
            outputs = np.where(mask, outputs, -np.inf)
        if self.multi:
            return np.stack([part.argmax(1) for part in np.split(outputs, self.offsets[1:], 1)], 1)
        return outputs.argmax(1)

    def many(self, actions: Array) -> Array:
        """A new array: indices moved to the space's start, or vectors clipped to its bounds."""
        if self.discrete:
            indices = (actions + self.start).astype(self.space.dtype, copy=False)
            return indices.reshape(len(actions), *self.space.shape) if self.multi else indices
        if self.scaling is not None:
            actions = self.scaling[0] + self.scaling[1] * actions
        clipped = np.minimum(np.maximum(actions, self.low), self.high).astype(self.space.dtype, copy=False)
        return clipped if len(self.space.shape) == 1 else clipped.reshape(len(actions), *self.space.shape)

    def limits(self) -> Array:
        """(4, entries): what `many` adds, what it multiplies by, and the bounds that it then clips to."""
        if self.space.bounds is not None:
            first, last = self.space.bounds.reshape(2, -1)
            return np.array([first, np.ones_like(first), first, last])
        scaling = np.repeat([[0], [1]], self.size, 1) if self.scaling is None else self.scaling
        return np.concatenate([scaling, self.low, self.high])

    def one(self, actions: Array) -> Any:
        """The action for a batch of one."""
        if not self.shape and self.space.dtype == _INT64:
            return actions.item() + self.start
        return self.many(actions)[0]

    def mask(self, name: str, value: object, lead: tuple[int, ...]) -> NDArray[np.bool_]:
        """(rows, size), which may share memory with `value`. That may have a mask for each choice."""
        if not self.discrete:
            raise ValueError(f"{name} needs Discrete actions, but the action space is a Box.")
        if self.multi and not (isinstance(value, np.ndarray) and value.dtype != object):
            value = [_joined(row) for row in value] if lead and _is_nested(value) else _joined(value)
        flags = as_flags(name, value)
        check_shape(name, flags, (*lead, self.size))
        return flags.reshape(-1, self.size)

    def dead_ends(self, mask: NDArray[np.bool_]) -> Mask:
        """True throughout each choice of which `mask` allows nothing; None if there is no such choice."""
        allows = np.logical_or.reduceat(mask, self.offsets, 1)
        return None if allows.all() else (~allows).repeat(self.counts, 1)


def _is_nested(value: Any) -> TypeGuard[Any]:
    is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
    return is_sequence and any(isinstance(part, list | tuple | np.ndarray) for part in value)


def _joined(masks: Any) -> Any:
    """Gymnasium's form, tuples with an array for each choice, as one row."""
    if not _is_nested(masks):
        return masks
    return np.concatenate([np.ravel(_joined(part)) for part in masks])


def _width(leaf: Leaf) -> int:
    """How many numbers a leaf becomes."""
    size = math.prod(leaf.shape)
    return size if leaf.bounds is None else size + sum(np.diff(leaf.bounds, axis=0).ravel().tolist())


def _packed_dtype(leaf: Leaf) -> np.dtype[Any]:
    return _INT64 if leaf.bounds is not None else _UINT8 if leaf.dtype == _UINT8 else _FLOAT32


def _look_up(obs: Any, path: Keys) -> tuple[str, Array]:
    name = "obs"
    for key in path:
        if not (key in obs if isinstance(obs, Mapping) else _has_index(obs, key)):
            raise ValueError(f"{name} must have the entry {key!r}, got {describe(obs)}.")
        name, obs = f"{name}[{key!r}]", obs[key]
    return name, as_numbers(name, obs)


def _has_index(obs: object, key: str | int) -> bool:
    is_sequence = isinstance(obs, list | tuple) or (isinstance(obs, np.ndarray) and obs.ndim > 0)
    return is_sequence and isinstance(key, int) and 0 <= key < len(obs)  # type: ignore[arg-type]


def _one_hot(name: str, values: Array, first: Array, last: Array) -> Array:
    index, counts = as_dtype(name, values, _INT64) - first, last - first + 1
    outside = (index < 0) | (index >= counts)
    if outside.any():
        row, column = np.argwhere(outside)[0]
        raise ValueError(f"{name} must be in [{first[column]}, {last[column]}], got {values[row, column]}.")
    ends = counts.cumsum()
    encoded = np.zeros((len(values), ends[-1]), np.float32)
    encoded[np.arange(len(values))[:, None], index + (ends - counts)] = 1
    return encoded
