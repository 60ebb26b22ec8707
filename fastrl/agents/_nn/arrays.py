"""The arrays that pass between environments, networks and files."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_] | None
Weights = dict[str, Array]  # named and laid out as in a torch `state_dict`

T = TypeVar("T")


def section(prefix: str, named: Mapping[str, T]) -> dict[str, T]:
    """The entries whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}


def uncompiled(named: Mapping[str, T]) -> dict[str, T]:
    """The entries of a `state_dict`, under the names that they have without `torch.compile`."""
    return {name.replace("_orig_mod.", ""): value for name, value in named.items()}
