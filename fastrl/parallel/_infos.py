"""Gymnasium's layout of a vector environment's infos: for each key a column, and under "_key" a mask."""

from contextlib import suppress
from typing import Any

import numpy as np

Info = dict[Any, Any]


def merge_infos(infos: dict[int, Info], num_envs: int) -> Info:
    """The infos of the environments with these indices, as one.

    Gymnasium casts each value to the dtype and shape of the first, so it loses or refuses those that differ.
    Here the column widens instead: to a common dtype, or else to objects.
    """
    by_key: dict[Any, dict[int, Any]] = {}
    for index, info in infos.items():
        for key, value in info.items():
            by_key.setdefault(key, {})[index] = value
    merged = {}
    for key, values in by_key.items():
        present = np.zeros(num_envs, np.bool_)
        present[list(values)] = True
        merged[key] = _objects(values, num_envs) if key == "final_obs" else _column(values, num_envs)
        merged[f"_{key}"] = present
    return merged


def _column(values: dict[int, Any], num_envs: int) -> Any:
    first, *_ = items = list(values.values())
    if all(isinstance(item, dict) for item in items):
        return merge_infos(values, num_envs)
    if type(first) in (int, float, bool) or isinstance(first, np.number | np.ndarray):
        with suppress(RuntimeError, TypeError, ValueError):  # such as shapes that differ
            rows = np.array(items)
            if _keeps_values(rows, items):
                column = np.zeros((num_envs, *rows.shape[1:]), rows.dtype)
                column[list(values)] = rows
                return column
    return _objects(values, num_envs)


def _keeps_values(rows: np.ndarray[Any, Any], items: list[Any]) -> bool:
    """NumPy turns numbers beside text into text, and integers that share no integer dtype into floats."""
    kind = rows.dtype.kind
    if kind == "f":
        return not all(isinstance(item, int | np.integer) for item in items)
    return kind in "biuc" or all(np.asarray(item).dtype.kind == kind for item in items)


def _objects(values: dict[int, Any], num_envs: int) -> np.ndarray[Any, Any]:
    column = np.full(num_envs, None, object)
    for index, value in values.items():
        column[index] = value
    return column


def env_info(merged: Info, index: int) -> Info:
    """One environment's info, from those of all."""
    return {
        key: env_info(values, index) if isinstance(values, dict) else values[index]
        for key, values in merged.items()
        if not (str(key).startswith("_") and key[1:] in merged)
        and (f"_{key}" not in merged or merged[f"_{key}"][index])
    }
