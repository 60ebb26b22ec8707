"""Environments written as Numba functions."""

import inspect
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fastrl._core.checks import as_int, describe
from fastrl._core.envs.callbacks import Callbacks
from fastrl._core.memory import check_fits
from fastrl.envs._array import ArrayVectorEnv
from fastrl.parallel._batch import ARRAY_SPACES


def _as_array_space(name: str, space: Any) -> Any:
    if not isinstance(space, ARRAY_SPACES):
        raise TypeError(
            f"{name} must be a Box, Discrete, MultiBinary or MultiDiscrete, got {describe(space)}."
        )
    if not (dtype := np.dtype(space.dtype)).isnative or dtype.char in "eg":
        raise TypeError(f"{name} must have a dtype that Numba supports, such as float32, got {dtype}.")
    return space


def check_definition(
    reset: object,
    step: object,
    *,
    observation_space: object,
    action_space: object,
    observe: object = None,
    mask: object = None,
    state_size: object = None,
) -> int:
    """Checks all that needs no compiling, and returns the size of the state."""
    for name, function in (("reset", reset), ("step", step), ("observe", observe), ("mask", mask)):
        optional = name in ("observe", "mask") and function is None
        if not optional and not inspect.isfunction(getattr(function, "py_func", function)):
            raise TypeError(f"{name} must be a function that Numba can compile, got {describe(function)}.")
    obs_size = max(prod(_as_array_space("observation_space", observation_space).shape), 1)
    if not isinstance(_as_array_space("action_space", action_space), spaces.Discrete) and mask is not None:
        raise ValueError(f"mask needs a Discrete action_space, got {action_space}.")
    return obs_size if state_size is None else as_int("state_size", state_size, 1 if observe else obs_size)


class _Code(tuple[Any, ...]):
    """Compiled functions. A copy shares them, to keep the values that they froze; a pickle has none."""

    def __deepcopy__(self, memo: object) -> "_Code":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


class NumbaVectorEnv(ArrayVectorEnv):
    """A vector environment at compiled speed, from functions that describe one environment.

    `state` is that environment's row of float64, changed in place, and `rng` its own
    `numpy.random.Generator`. Plain functions are compiled here, with bounds checks; those that you have
    decorated with `numba.njit` keep their own options.

    Args:
        reset: `reset(state, rng)` starts an episode.
        step: `step(state, action, rng)` returns `(reward, terminated)` or `(reward, terminated, truncated)`.
        num_envs: How many environments.
        observation_space: Of one environment: a Box, Discrete, MultiBinary or MultiDiscrete.
        action_space: Likewise. Integer actions outside it are refused; a Box's are passed as they come.
        observe: `observe(state, obs)` fills the zeroed `obs`. By default, the start of the state is copied.
        mask: `mask(state, out)` sets the legal ones of Discrete actions to true in `out`, which starts false
            and becomes `info["action_mask"]`.
        state_size: By default, the size of an observation.
        max_episode_steps: The step at which an episode is truncated.
        autoreset_mode: When an environment whose episode has ended is reset.
    """

    _code: tuple[Any, ...] = ()
    _mask: Callable[..., Any] | None = None

    def __init__(
        self,
        reset: Callable[..., Any],
        step: Callable[..., Any],
        num_envs: int,
        *,
        observation_space: Space[Any],
        action_space: Space[Any],
        observe: Callable[..., Any] | None = None,
        mask: Callable[..., Any] | None = None,
        state_size: int | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        size = check_definition(
            reset,
            step,
            observation_space=observation_space,
            action_space=action_space,
            observe=observe,
            mask=mask,
            state_size=state_size,
        )
        self._sources, self._mask = (reset, step, observe), mask
        super().__init__(num_envs, observation_space, action_space, size, max_episode_steps, autoreset_mode)

    def action_masks(self) -> NDArray[np.bool_]:
        """(N, A), true for the legal ones of Discrete actions. Without `mask`, all are legal."""
        if not isinstance(space := self.single_action_space, spaces.Discrete):
            raise TypeError(f"action_masks needs a Discrete action_space, got {space}.")
        self._check_started()
        if self._mask is None:
            return np.ones((self.num_envs, int(space.n)), np.bool_)
        masks: NDArray[np.bool_] = self._stepper.observe()[1]["action_mask"]
        return masks

    def _mask_of(self, index: int) -> NDArray[np.bool_]:
        return self.action_masks()[index] if self._mask is None else super()._mask_of(index)

    def _name(self) -> str:
        step = self._sources[1]
        return f"{step.__module__}.{step.__qualname__}" if self.spec is None else self.spec.id

    def _make_dynamics(self) -> Callbacks:
        from fastrl._core.envs.numba_env import compile_env

        obs, action, bounds = self._layouts()
        mask_size = 0 if self._mask is None else int(np.ptp(bounds)) + 1
        check_fits(f"A mask for each of num_envs={self.num_envs}", 3 * self.num_envs * mask_size)
        sources = *self._sources, self._mask
        self._code = self._code or _Code(compile_env(sources, self._state.shape[1], obs, action, mask_size))
        return Callbacks(tuple(self._code), self._state, self._generators, obs, action, bounds, mask_size)
