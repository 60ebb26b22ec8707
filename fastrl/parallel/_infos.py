"""One environment's part of the infos that `merge_infos`, or Gymnasium, has merged."""

from typing import Any

Info = dict[Any, Any]


def env_info(merged: Info, index: int) -> Info:
    """One environment's info, from those of all."""
    return {
        key: env_info(values, index) if isinstance(values, dict) else values[index]
        for key, values in merged.items()
        if not (str(key).startswith("_") and key[1:] in merged)
        and (f"_{key}" not in merged or merged[f"_{key}"][index])
    }
