"""Gymnasium spaces and `(shape, dtype)` pairs, reduced to what a buffer needs to know of them."""

from __future__ import annotations

import keyword
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.field import MAX_AXES, Field
from fastrl._core.checks import as_dtype, as_int, check_shape, describe

_INT64 = np.dtype(np.int64)
_MAX_DEPTH = 32


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array. `bounds` is as in `Field`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    bounds: NDArray[np.int64] | None = None

    def field(self, name: str) -> Field:
        return Field(name, self.shape, self.dtype, bounds=self.bounds)

    def fields(self, name: str) -> list[Field]:
        return [self.field(name)]

    def flatten(self, name: str, value: Any) -> list[Any]:
        return [value]

    def assemble(self, leaves: Iterator[Any]) -> Any:
        return next(leaves)

    def to_json(self) -> dict[str, Any]:
        bounds = None if self.bounds is None else self.bounds.tolist()
        return {"shape": self.shape, "dtype": np.lib.format.dtype_to_descr(self.dtype), "bounds": bounds}


@dataclass(frozen=True, eq=False)
class Group:
    """A Dict space, or a Tuple space with its positions as keys."""

    parts: dict[Any, Space]
    is_tuple: bool = False

    def fields(self, name: str) -> list[Field]:
        return [field for key, part in self.parts.items() for field in part.fields(f"{name}[{key!r}]")]

    def flatten(self, name: str, value: Any) -> list[Any]:
        """The arrays in `value`, in the order of `fields`."""
        if self.is_tuple:
            if not isinstance(value, tuple | list):
                raise TypeError(f"{name} must be a tuple, got {describe(value)}.")
            if len(value) != len(self.parts):
                raise ValueError(f"{name} must have {len(self.parts)} entries, got {len(value)}.")
        elif not isinstance(value, Mapping):
            raise TypeError(f"{name} must be a dict with the keys {list(self.parts)}, got {describe(value)}.")
        elif value.keys() != self.parts.keys():
            raise ValueError(f"{name} must have the keys {list(self.parts)}, got {list(value)}.")
        leaves = []
        for key, part in self.parts.items():
            leaves += [value[key]] if isinstance(part, Leaf) else part.flatten(f"{name}[{key!r}]", value[key])
        return leaves

    def assemble(self, leaves: Iterator[Any]) -> Any:
        """The inverse of `flatten`."""
        parts = {key: part.assemble(leaves) for key, part in self.parts.items()}
        return tuple(parts.values()) if self.is_tuple else parts

    def to_json(self) -> dict[str, Any]:
        return {"parts": [[key, part.to_json()] for key, part in self.parts.items()], "tuple": self.is_tuple}


Space = Leaf | Group


def from_json(data: dict[str, Any]) -> Space:
    if "parts" in data:
        return Group({key: from_json(part) for key, part in data["parts"]}, bool(data["tuple"]))
    leaf = _leaf("a stored field", data["shape"], np.lib.format.descr_to_dtype(data["dtype"]))
    if data["bounds"] is None:
        return leaf
    bounds = as_dtype("bounds", data["bounds"], _INT64)
    check_shape("bounds", bounds, (2, *leaf.shape))
    return Leaf(leaf.shape, _INT64, bounds)


def as_space(name: str, space: Any, depth: int = 0) -> Space:
    """From a Gymnasium space, a `(shape, dtype)` pair, or a dict of those."""
    if isinstance(space, Leaf | Group):
        return space
    if depth > _MAX_DEPTH:
        raise ValueError(f"{name.partition('[')[0]} must be nested at most {_MAX_DEPTH} deep, got more.")
    spaces = sys.modules.get("gymnasium.spaces")
    if spaces is not None:
        if isinstance(space, spaces.Discrete):
            return Leaf((), _INT64, np.array([space.start, int(space.start) + int(space.n) - 1], _INT64))
        if isinstance(space, spaces.MultiDiscrete):
            return Leaf(space.shape, _INT64, space.start + np.array([0 * space.nvec, space.nvec - 1], _INT64))
        if isinstance(space, spaces.Box | spaces.MultiBinary):
            return _leaf(name, space.shape, space.dtype)
        if isinstance(space, spaces.Tuple) and len(space):
            return Group(
                {i: as_space(f"{name}[{i}]", part, depth + 1) for i, part in enumerate(space)}, is_tuple=True
            )
    if isinstance(space, Mapping) and len(space) and all(isinstance(key, str | int) for key in space):
        return Group({key: as_space(f"{name}[{key!r}]", part, depth + 1) for key, part in space.items()})
    if isinstance(space, tuple | list) and len(space) == 2:
        return _leaf(name, *space)
    raise TypeError(
        f"{name} must be a (shape, dtype) pair or a Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple "
        f"space, got {describe(space)}."
    )


def as_leaf(name: str, space: Any) -> Leaf:
    leaf = as_space(name, space)
    if not isinstance(leaf, Leaf):
        raise TypeError(f"{name} must describe one array, got a Dict or a Tuple.")
    return leaf


def as_named_leaves(name: str, fields: Any, taken: Collection[str] = ()) -> Group:
    """From `{name: (shape, dtype)}`, where each name is to be an attribute of a batch."""
    fields = fields.parts if isinstance(fields, Group) else fields
    if not isinstance(fields, Mapping):
        raise TypeError(f"{name} must be a dict of (shape, dtype) pairs, got {describe(fields)}.")
    for key in fields:
        if not isinstance(key, str) or not key.isidentifier() or keyword.iskeyword(key) or key[0] == "_":
            raise ValueError(
                f"{name} must have identifiers as keys, none starting with _, got {describe(key)}."
            )
        if key in taken:
            raise ValueError(f"{name} must not reuse the name of a standard field, got {key!r}.")
    return Group({key: as_leaf(f"{name}[{key!r}]", field) for key, field in fields.items()})


def named_fields(group: Group) -> list[Field]:
    """The fields of a result of `as_named_leaves`."""
    return [field for key, part in group.parts.items() for field in part.fields(key)]


def _leaf(name: str, shape: Any, dtype: Any) -> Leaf:
    shape = shape if isinstance(shape, tuple | list) else (shape,)
    if len(shape) > MAX_AXES:
        raise ValueError(f"{name} must have at most {MAX_AXES} axes, got {len(shape)}.")
    shape = tuple(as_int(f"Each length in the shape of {name}", length) for length in shape)
    refusal = TypeError(f"{name} must have a NumPy dtype of fixed size, got {describe(dtype)}.")
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    if dtype is None:
        raise refusal
    try:
        dtype = np.dtype(dtype).newbyteorder("=")
    except (SyntaxError, TypeError, ValueError):
        raise refusal from None
    if dtype.hasobject or dtype.itemsize == 0 or dtype.subdtype is not None:
        raise refusal
    if dtype.kind in "biufc":  # NumPy's own object and not a copy: the quick paths compare by identity
        dtype = np.dtype(dtype.type)
    return Leaf(shape, dtype)
