"""Environments written as Numba functions."""

import inspect
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode

from fastrl._core.checks import as_int, describe
from fastrl._core.envs.callbacks import Callbacks
from fastrl._spaces import as_leaf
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
        step: `step(state, action, rng)` returns `(reward, terminated)`.
        num_envs: How many environments.
        observation_space: Of one environment: a Box, Discrete, MultiBinary or MultiDiscrete.
        action_space: Likewise. Integer actions outside it are refused; a Box's are passed as they come.
        observe: `observe(state, obs)` fills the zeroed `obs`. By default, the start of the state is copied.
        state_size: By default, the size of an observation.
        max_episode_steps: The step at which an episode is truncated.
        autoreset_mode: When an environment whose episode has ended is reset.
    """

    _code: tuple[Any, ...] = ()

    def __init__(
        self,
        reset: Callable[..., Any],
        step: Callable[..., Any],
        num_envs: int,
        *,
        observation_space: Space[Any],
        action_space: Space[Any],
        observe: Callable[..., Any] | None = None,
        state_size: int | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        for name, function in (("reset", reset), ("step", step), ("observe", observe)):
            optional = name == "observe" and function is None
            if not optional and not inspect.isfunction(getattr(function, "py_func", function)):
                raise TypeError(
                    f"{name} must be a function that Numba can compile, got {describe(function)}."
                )
        self._sources = reset, step, observe
        obs_size = max(prod(_as_array_space("observation_space", observation_space).shape), 1)
        _as_array_space("action_space", action_space)
        size = (
            obs_size if state_size is None else as_int("state_size", state_size, 1 if observe else obs_size)
        )
        super().__init__(num_envs, observation_space, action_space, size, max_episode_steps, autoreset_mode)

    def _make_dynamics(self) -> Callbacks:
        from fastrl._core.envs.numba_env import compile_env

        obs, space = as_leaf("observation_space", self.single_observation_space), self.single_action_space
        if isinstance(space, spaces.MultiBinary):
            space = spaces.MultiDiscrete(np.full(space.shape, 2))
        action = as_leaf("action_space", space).field("actions")
        layouts = (obs.shape, obs.dtype), (action.shape, action.dtype)
        self._code = self._code or _Code(compile_env(*self._sources, self._state.shape[1], *layouts))
        return Callbacks(tuple(self._code), self._state, self._generators, *layouts, action.bounds)
