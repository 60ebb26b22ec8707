"""Between an environment's spaces and the arrays that a network reads and writes.

Both directions are described by plain JSON data, so a saved policy needs no Gymnasium.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_choice, as_dtype, as_flags, as_int, as_numbers, check_shape, describe

if TYPE_CHECKING:
    from gymnasium import Space

Array = NDArray[Any]
Mask = NDArray[np.bool_] | None
Layout = dict[str, Any]

_FLOAT32 = np.dtype(np.float32)
_INT64 = np.dtype(np.int64)


class Observations:
    """Turns observations into rows of `shape`.

    An array keeps its shape. Discrete values become one-hot, and the parts of a Dict or Tuple are flattened
    and joined. Rows are float32, except that a uint8 array stays uint8 to keep buffers small.

    Args:
        parts: For each leaf of the space, its `path` of keys and its `shape`; a discrete leaf also has the
            `starts` and `counts` of its values.

    Attributes:
        columns: The place of each leaf in a flattened row.
        plain: Whether a row is the observation itself.
    """

    def __init__(self, parts: list[Layout]) -> None:
        self.parts = parts
        *_, width = edges = [0, *accumulate(map(_width, parts))]
        self.columns = [slice(*pair) for pair in pairwise(edges)]
        if not width:
            raise ValueError("The observation space must hold at least one number, got an empty one.")
        first = parts[0]
        self.plain = not first["path"] and "counts" not in first and bool(first["shape"])
        self.shape: tuple[int, ...] = tuple(first["shape"]) if self.plain else (width,)
        self.dtype = np.dtype(np.uint8) if self.plain and first.get("bytes") else _FLOAT32

    @classmethod
    def of(cls, space: Space[Any]) -> Observations:
        return cls(list(_leaves(space, [])))

    def lead(self, obs: object) -> tuple[int, ...]:
        """The axes that `obs` has in front of those of a single observation."""
        _, values = _leaf(obs, self.parts[0])
        return values.shape[: max(0, values.ndim - len(self.parts[0]["shape"]))]

    def one(self, obs: object) -> Array:
        """A new array of one row."""
        if self.plain and type(obs) is np.ndarray and obs.dtype == self.dtype and obs.shape == self.shape:
            return obs[None].copy()
        return self.encode(obs, ())

    def many(self, obs: object, rows: int) -> Array:
        """A new array with a row for each observation of a batch, laid out as a vector environment does."""
        if (
            self.plain
            and type(obs) is np.ndarray
            and obs.dtype == self.dtype
            and obs.shape == (rows, *self.shape)
        ):
            return obs.copy()
        return self.encode(obs, (rows,))

    def encode(self, obs: object, lead: tuple[int, ...]) -> Array:
        """A new array with a row for each observation along the leading axes, which become one."""
        rows = math.prod(lead)
        blocks = []
        for part in self.parts:
            name, values = _leaf(obs, part)
            check_shape(name, values, (*lead, *part["shape"]))
            values = values.reshape(rows, math.prod(part["shape"]))
            blocks.append(
                _one_hot(name, values, part) if "counts" in part else as_dtype(name, values, self.dtype)
            )
        return np.concatenate(blocks, axis=1).reshape(rows, *self.shape)

    def packed_space(self) -> dict[int, tuple[tuple[int, ...], str]]:
        """The shape and dtype in which `pack` gives each leaf."""
        return {i: ((math.prod(part["shape"]),), _packed_dtype(part)) for i, part in enumerate(self.parts)}

    def pack(self, rows: Array) -> dict[int, Array]:
        """Flat rows as leaves that take less room: bytes as bytes, and a one-hot value as its column."""
        leaves = {}
        for i, (part, columns) in enumerate(zip(self.parts, self.columns, strict=True)):
            block = rows[:, columns]
            if "counts" in part:
                block = block.nonzero()[1].reshape(len(rows), len(part["counts"]))
            leaves[i] = block.astype(_packed_dtype(part))
        return leaves

    def unpack(self, leaves: Mapping[int, Array]) -> Array:
        """The inverse of `pack`, for any leading axes."""
        rows = np.zeros((*leaves[0].shape[:-1], *self.shape), np.float32)
        for i, (part, columns) in enumerate(zip(self.parts, self.columns, strict=True)):
            if "counts" in part:
                np.put_along_axis(rows[..., columns], leaves[i], 1, axis=-1)
            else:
                rows[..., columns] = leaves[i]
        return rows


class Actions:
    """Turns a network's choices into an environment's actions.

    Args:
        layout: `count` and `start` for Discrete actions; `shape`, `dtype`, `low` and `high` for a Box.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.discrete = "count" in layout
        if self.discrete:
            self.size = as_int("count", layout["count"], 1)
            self._start = as_int("start", layout["start"], -(1 << 62), 1 << 62)
        else:
            self._shape = tuple(as_int("shape", length, 1) for length in layout["shape"])
            self._dtype = np.dtype(as_choice("dtype", layout["dtype"], ("float16", "float32", "float64")))
            self.size = math.prod(self._shape)
            # In the dtype and shape of one row of actions, which NumPy clips without casts or broadcasting.
            with np.errstate(over="ignore"):
                self._low, self._high = (
                    np.array(layout[end], self._dtype).reshape(1, self.size) for end in ("low", "high")
                )

    @classmethod
    def of(cls, space: Space[Any]) -> Actions:
        from gymnasium import spaces

        if isinstance(space, spaces.Discrete):
            return cls({"count": int(space.n), "start": int(space.start)})
        if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
            raise ValueError(f"The action space must be Discrete or a Box of floats, got {space}.")
        low, high = (np.nan_to_num(bound).ravel().tolist() for bound in (space.low, space.high))
        return cls({"shape": list(space.shape), "dtype": str(space.dtype), "low": low, "high": high})

    def many(self, choices: Array) -> Array:
        """New actions: indices moved to the space's start, or vectors clipped to its bounds."""
        if self.discrete:
            return choices + self._start if self._start else choices.copy()
        clipped = np.minimum(np.maximum(choices, self._low), self._high)
        clipped = clipped.astype(self._dtype, copy=False)
        return clipped if len(self._shape) == 1 else clipped.reshape(len(choices), *self._shape)

    def one(self, choices: Array) -> Any:
        """The action for a batch of one choice."""
        return choices.item() + self._start if self.discrete else self.many(choices)[0]

    def mask(self, name: str, value: object, lead: tuple[int, ...]) -> NDArray[np.bool_]:
        """A new (rows, A) mask. A row that allows nothing allows everything, as some action must be sent."""
        if not self.discrete:
            raise ValueError(f"{name} needs Discrete actions, but the action space is a Box.")
        flags = as_flags(name, value)
        check_shape(name, flags, (*lead, self.size))
        flags = flags.reshape(-1, self.size)
        return flags | ~flags.any(axis=1, keepdims=True)


def _leaves(space: Space[Any], path: list[str | int]) -> Iterator[Layout]:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            if not isinstance(key, str | int):
                raise ValueError(f"The observation space's keys must be strings, got {describe(key)}.")
            yield from _leaves(part, [*path, key])
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        yield {"path": path, "shape": list(space.shape), "bytes": bool(space.dtype == np.uint8)}
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        starts = np.ravel(space.start).tolist()
        yield {"path": path, "shape": list(counts.shape), "starts": starts, "counts": counts.ravel().tolist()}
    else:
        raise ValueError(
            "The observation space must be made of Box, Discrete, MultiDiscrete, MultiBinary, Dict and "
            f"Tuple, got {space}."
        )


def _width(part: Layout) -> int:
    """How many numbers a leaf becomes. Also checks a layout that came from a file."""
    size = math.prod(as_int("shape", length) for length in part["shape"])
    if not all(isinstance(key, str | int) for key in part["path"]):
        raise ValueError(f"path must hold keys, got {describe(part['path'])}.")
    if "counts" not in part:
        return size
    for name in ("starts", "counts"):
        check_shape(name, as_dtype(name, part[name], _INT64), (size,))
    return sum(as_int("counts", count, 1) for count in part["counts"])


def _packed_dtype(part: Layout) -> str:
    return "int64" if "counts" in part else "uint8" if part.get("bytes") else "float32"


def _leaf(obs: Any, part: Layout) -> tuple[str, Array]:
    name = "obs"
    for key in part["path"]:
        if not (key in obs if isinstance(obs, Mapping) else _has_index(obs, key)):
            raise ValueError(f"{name} must have the entry {key!r}, got {describe(obs)}.")
        name, obs = f"{name}[{key!r}]", obs[key]
    return name, as_numbers(name, obs)


def _has_index(obs: object, key: str | int) -> bool:
    is_sequence = isinstance(obs, list | tuple) or (isinstance(obs, np.ndarray) and obs.ndim > 0)
    return is_sequence and isinstance(key, int) and 0 <= key < len(obs)  # type: ignore[arg-type]


def _one_hot(name: str, values: Array, part: Layout) -> Array:
    counts = np.array(part["counts"])
    index = as_dtype(name, values, _INT64) - part["starts"]
    outside = (index < 0) | (index >= counts)
    if outside.any():
        row, column = np.argwhere(outside)[0]
        low = part["starts"][column]
        raise ValueError(f"{name} must be in [{low}, {low + counts[column] - 1}], got {values[row, column]}.")
    ends = counts.cumsum()
    encoded = np.zeros((len(values), ends[-1]), np.float32)
    encoded[np.arange(len(values))[:, None], index + (ends - counts)] = 1
    return encoded
