"""The arguments that all of Gymnasium's vector environments take."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from fastrl._core.checks import as_choice, as_flags, check_shape, describe, is_iterable

Step = tuple[Any, NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]


def as_autoreset_mode(value: AutoresetMode | str) -> AutoresetMode:
    if isinstance(value, AutoresetMode):
        return value
    return AutoresetMode(as_choice("autoreset_mode", value, [mode.value for mode in AutoresetMode]))


def autoreset_mode_of(envs: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    """The attribute comes before the metadata, which the instances of some classes share."""
    mode = getattr(envs.unwrapped, "autoreset_mode", None) or envs.metadata.get("autoreset_mode")
    return AutoresetMode(mode or AutoresetMode.NEXT_STEP)


def as_seed(name: str, seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer):
        raise TypeError(f"{name} must be an integer or None, got {describe(seed)}.")
    if seed < 0:
        raise ValueError(f"{name} must be at least 0, got {describe(seed)}.")
    return int(seed)


def as_seeds(seed: int | Iterable[int | None] | None, num_envs: int) -> list[int | None]:
    """A seed, or None, for each environment. One number gives environment i that number plus i."""
    if seed is None:
        return [None] * num_envs
    if not (isinstance(seed, list | tuple | range | np.ndarray) and is_iterable(seed)):
        first = as_seed("seed", seed)
        return list(range(first, first + num_envs))
    if len(seed) != num_envs:
        raise ValueError(f"seed must have one entry for each of {num_envs} environments, got {len(seed)}.")
    return [None if each is None else as_seed(f"seed[{index}]", each) for index, each in enumerate(seed)]


def split_options(
    options: Mapping[str, Any] | None, num_envs: int, *, started: bool
) -> tuple[NDArray[np.bool_], dict[str, Any] | None]:
    """Which environments a reset is for, and the options that are meant for them."""
    if options is None:
        return np.ones(num_envs, np.bool_), None
    if not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict or None, got {describe(options)}.")
    rest = dict(options)
    name = 'options["reset_mask"]'
    mask = as_flags(name, rest.pop("reset_mask", np.ones(num_envs, np.bool_)))
    check_shape(name, mask, (num_envs,))
    if not started and not mask.all():
        raise ResetNeeded("Reset all the environments before using reset_mask.")
    return mask, rest


def check_none_done(done: NDArray[np.bool_]) -> None:
    """Without automatic resets, an environment whose episode is over cannot be stepped."""
    if done.any():
        raise ResetNeeded(
            f"The episode of environment {done.argmax()} is over and autoreset is disabled. "
            'Call reset(options={"reset_mask": terminated | truncated}).'
        )
