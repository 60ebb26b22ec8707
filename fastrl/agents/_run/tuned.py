"""The preset "tuned", whose values depend on an environment that only a run knows.

`data/tuned.json` has entries for each algorithm. Those that apply are laid over its defaults in this order:
"any"; the kind of action space in "spaces"; a matching id in "envs"; "images" in "spaces". `steps` and
`num_envs` are needed before there are spaces, so "spaces" cannot set them. A setting whose default is None
needs a value in "any" before another entry can have one.
"""

import json
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder
from fastrl.agents._nn.images import split_images

Spaces = tuple[ObsEncoder, ActionDecoder]

_IMAGE_SIDE = 8  # below this, an MLP does as well and is far quicker


class Pending:
    """Marks a value that a run will replace with the one for its environment. A flag is marked as 0 or 1."""


class _Int(Pending, int): ...


class _Float(Pending, float): ...


class _Text(Pending, str): ...


class _Widths(Pending, tuple[int, ...]): ...


_MARKED = {int: _Int, float: _Float, str: _Text, list | tuple: _Widths}


def pending_values(algorithm: str, default_of: Callable[[str], object]) -> dict[str, Any]:
    """Every setting that an entry has, marked, with its value for any environment."""
    table = _table(algorithm)
    names = dict.fromkeys(n for each in (*table["spaces"].values(), *table["envs"].values()) for n in each)
    values = {name: default_of(name) for name in names} | table["any"]
    return {
        name: next(marked(value) for kind, marked in _MARKED.items() if isinstance(value, kind))
        for name, value in values.items()
    }


def tuned_values(algorithm: str, env: str, spaces: Spaces | None) -> dict[str, Any]:
    table = _table(algorithm)
    entries = [table["any"], table["spaces"].get(spaces and spaces[1].kind, {}), *_entries_of(algorithm, env)]
    if spaces and _has_images(spaces[0]):
        entries.append(table["spaces"].get("images", {}))
    return {name: value for entry in entries for name, value in entry.items()}


def default_preset(algorithm: str, env: str) -> str:
    """For the command. An id of our own brings its settings along."""
    is_ours = env.rpartition(":")[2].startswith("fastrl/")
    return "tuned" if is_ours and _entries_of(algorithm, env) else "default"


def _entries_of(algorithm: str, env: str) -> list[dict[str, Any]]:
    name, entries = env.rpartition(":")[2], _table(algorithm)["envs"]
    return [entry for key, entry in entries.items() if fnmatchcase(name, key) or key == f"{name}-v*"]


def _has_images(observations: ObsEncoder) -> bool:
    """Two axes of floats are more often a table than a picture."""
    images = [x.columns for x in split_images(observations, 1)[0] if min(x.input_shape[1:]) >= _IMAGE_SIDE]
    return any(
        columns in images and (leaf.dtype == np.uint8 or len(leaf.shape) == 3)
        for (_, leaf), columns in zip(observations.leaves, observations.columns, strict=True)
    )


def _table(algorithm: str) -> dict[str, dict[Any, Any]]:
    return {"any": {}, "spaces": {}, "envs": {}} | _tables().get(algorithm, {})


@cache
def _tables() -> dict[str, Any]:
    return json.loads((Path(__file__).parents[1] / "data" / "tuned.json").read_bytes())
