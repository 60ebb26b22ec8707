"""The one description of a space: a tree of arrays, which needs no Gymnasium once it is made.

Files spell it in two ways: buffers as a tree (`to_json`), and policies as a list of leaves (`to_parts`).
"""

from __future__ import annotations

import json
import keyword
import math
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.buffers.field import MAX_AXES, Field
from fastrl._core.checks import as_choice, as_dtype, as_int, check_shape, describe, refuse_values
from fastrl._core.memory import check_fits

_INT64, _OBJECT = np.dtype(np.int64), np.dtype(object)
_MAX_DEPTH = 32

Json = dict[str, Any]
Keys = tuple[Any, ...]  # from the root of a space to one of its leaves


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array.

    Attributes:
        bounds: Of a discrete space: (2, *shape), each entry's first and last value.
        limits: Of a Box of floats: its low and high.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    bounds: NDArray[np.int64] | None = None
    limits: tuple[NDArray[Any], NDArray[Any]] | None = None

    def leaves(self, path: Keys = ()) -> Iterator[tuple[Keys, Leaf]]:
        yield path, self

    def field(self, name: str) -> Field:
        return Field(name, self.shape, self.dtype if self.bounds is None else _INT64, bounds=self.bounds)

    def fields(self, name: str) -> list[Field]:
        return [self.field(name)]

    def flatten(self, name: str, value: Any) -> list[Any]:
        return [value]

    def assemble(self, leaves: Iterator[Any]) -> Any:
        return next(leaves)

    def to_json(self) -> Json:
        bounds = None if self.bounds is None else self.bounds.tolist()
        return {"shape": self.shape, "dtype": _descr(self.field("").dtype), "bounds": bounds}


@dataclass(frozen=True, eq=False)
class Opaque(Leaf):
    """A space whose values are no arrays of one size, such as text or a graph."""

    shape: tuple[int, ...] = ()
    dtype: np.dtype[Any] = _OBJECT


@dataclass(frozen=True, eq=False)
class Group:
    """A Dict space, or a Tuple space with its positions as keys."""

    parts: dict[Any, Space]
    is_tuple: bool = False

    def leaves(self, path: Keys = ()) -> Iterator[tuple[Keys, Leaf]]:
        for key, part in self.parts.items():
            yield from part.leaves((*path, key))

    def fields(self, name: str) -> list[Field]:
        parts = self.parts.items()
        return [field for key, part in parts for field in part.fields(f"{name}[{_plain(key)!r}]")]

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

    def to_json(self) -> Json:
        parts = [[_plain(key), part.to_json()] for key, part in self.parts.items()]
        return {"parts": parts, "tuple": self.is_tuple}


Space = Leaf | Group


def from_json(data: Json) -> Space:
    if "parts" in data:
        return Group({key: from_json(part) for key, part in data["parts"]}, bool(data["tuple"]))
    leaf = _leaf("a stored field", data["shape"], np.lib.format.descr_to_dtype(data["dtype"]))
    if data["bounds"] is None:
        return leaf
    bounds = as_dtype("bounds", data["bounds"], _INT64)
    check_shape("bounds", bounds, (2, *leaf.shape))
    return Leaf(leaf.shape, _INT64, bounds)


def to_parts(space: Space) -> list[Json]:
    """An observation space as a policy knows it: of a dtype, only whether it is uint8."""
    parts = []
    for path, leaf in space.leaves():
        part: Json = {"path": list(path), "shape": list(leaf.shape)}
        if leaf.bounds is None:
            part["bytes"] = bool(leaf.dtype == np.uint8)
        else:
            first, last = leaf.bounds.reshape(2, -1)
            part |= {"starts": first.tolist(), "counts": (last - first + 1).tolist()}
        parts.append(part)
    return parts


def from_parts(parts: list[Json], depth: int = 0) -> Space:
    """The inverse of `to_parts`, in which a Tuple becomes a Dict with its positions as keys."""
    if len(parts[0]["path"]) > depth:
        keys = dict.fromkeys(part["path"][depth] for part in parts)
        return Group({k: from_parts([p for p in parts if p["path"][depth] == k], depth + 1) for k in keys})
    (part,) = parts
    leaf = _leaf("a stored part", part["shape"], "uint8" if part.get("bytes") else "float32")
    if "counts" not in part:
        return leaf
    starts, counts = (as_dtype(name, part[name], _INT64) for name in ("starts", "counts"))
    for name, array in (("starts", starts), ("counts", counts)):
        check_shape(name, array, (math.prod(leaf.shape),))
    return _discrete(starts.reshape(leaf.shape), counts.reshape(leaf.shape), _INT64)


def action_to_json(leaf: Leaf) -> Json:
    """A Discrete, MultiDiscrete or Box action space as a policy knows it."""
    if leaf.bounds is not None and leaf.shape:
        return {name: value for name, value in to_parts(leaf)[0].items() if name != "path"}
    if leaf.bounds is not None:
        first, last = leaf.bounds.tolist()
        return {"count": last - first + 1, "start": first}
    low, high = (np.nan_to_num(limit).ravel().tolist() for limit in leaf.limits or ())
    return {"shape": list(leaf.shape), "dtype": str(leaf.dtype), "low": low, "high": high}


def action_from_json(data: Json) -> Leaf:
    if "counts" in data:
        return as_leaf("the stored actions", from_parts([data | {"path": []}]))
    if "count" in data:
        start = as_int("start", data["start"], -(1 << 62), 1 << 62)
        return _discrete(start, as_int("count", data["count"], 1, 1 << 62), _INT64)
    dtype = as_choice("dtype", data["dtype"], ("float16", "float32", "float64"))
    leaf = _leaf("the stored actions", data["shape"], dtype)
    with np.errstate(over="ignore"):
        low, high = (np.array(data[end], dtype).reshape(leaf.shape) for end in ("low", "high"))
    return replace(leaf, limits=(low, high))


def as_space(name: str, space: Any, *, opaque: bool = False, depth: int = 0) -> Space:
    """From a Gymnasium space, a `(shape, dtype)` pair, or a dict of those.

    Args:
        opaque: Take every Gymnasium space: empty ones, any keys, and `Opaque` leaves.
    """
    if isinstance(space, Leaf | Group):
        return space
    if depth > _MAX_DEPTH:
        raise ValueError(f"{name.partition('[')[0]} must be nested at most {_MAX_DEPTH} deep, got more.")

    def parts(items: Iterable[tuple[Any, Any]]) -> dict[Any, Space]:
        return {key: as_space(f"{name}[{key!r}]", x, opaque=opaque, depth=depth + 1) for key, x in items}

    spaces = sys.modules.get("gymnasium.spaces")
    if spaces is not None:
        if isinstance(space, spaces.Discrete):
            return _discrete(space.start, space.n, space.dtype)
        if isinstance(space, spaces.MultiDiscrete):
            return _discrete(space.start, space.nvec, space.dtype)
        if isinstance(space, spaces.Box | spaces.MultiBinary):
            leaf = _leaf(name, space.shape, space.dtype)
            return replace(leaf, limits=(space.low, space.high)) if leaf.dtype.kind == "f" else leaf
        if isinstance(space, spaces.Tuple) and (opaque or len(space)):
            return Group(parts(enumerate(space)), is_tuple=True)
        if opaque and isinstance(space, spaces.Space):
            return Group(parts(space.items())) if isinstance(space, spaces.Dict) else Opaque()
    if (
        isinstance(space, Mapping)
        and len(space)
        and all(isinstance(key, str | int | np.integer) for key in space)
    ):
        return Group(parts(space.items()))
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


def as_shape(name: str, shape: Any) -> tuple[int, ...]:
    """Of a float32 field: from positive lengths, or from one."""
    shape = shape if isinstance(shape, tuple | list) else (shape,)
    if len(shape) > MAX_AXES:
        raise ValueError(f"{name} must have at most {MAX_AXES} axes, got {len(shape)}.")
    shape = tuple(as_int(f"Each length in {name}", length, 1) for length in shape)
    check_fits(f"{name} {shape}", 4 * math.prod(shape))
    return shape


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
    return Group({_plain(key): as_leaf(f"{name}[{key!r}]", field) for key, field in fields.items()})


def named_fields(group: Group) -> list[Field]:
    """The fields of a result of `as_named_leaves`."""
    return [field for key, part in group.parts.items() for field in part.fields(key)]


def _plain(key: Any) -> Any:
    """The built-in value that equals a key such as an `IntEnum`'s member, and is the same after JSON."""
    if isinstance(key, np.generic):
        return key.item()
    if isinstance(key, str):
        return str.__str__(key)
    return int(key) if isinstance(key, int) and not isinstance(key, bool) else key


def _descr(dtype: np.dtype[Any]) -> Any:
    """The dtype as a .npy header names it, which for an extension's dtype would be raw bytes."""
    descr = np.lib.format.dtype_to_descr(dtype)
    with suppress(TypeError, ValueError):
        if np.lib.format.descr_to_dtype(json.loads(json.dumps(descr))) == dtype:
            return descr
    raise TypeError(
        f"A buffer that is saved or pickled must have dtypes that .npy can name, got {dtype}. "
        "Store a view of its bits, or use state_dict()."
    )


def _discrete(start: Any, count: Any, dtype: Any) -> Leaf:
    first, counts = np.asarray(start, _INT64), np.asarray(count, _INT64)
    refuse_values("counts", counts, counts < 1, "positive integers")
    return Leaf(counts.shape, np.dtype(dtype), np.array([first, first + (counts - 1)]))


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
