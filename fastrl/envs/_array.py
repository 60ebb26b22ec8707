"""Compiled environments whose state is a row of numbers."""

from math import prod
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_dtype, as_int, check_shape, describe
from fastrl._core.memory import check_fits
from fastrl._spaces import as_leaf
from fastrl.envs._native import UNKNOWN_SEED, NativeVectorEnv

_GENERATOR_BYTES = 1000


class ArrayVectorEnv(NativeVectorEnv):
    """Owns the state and the generators of an `ArrayDynamics`, which is seeded as Gymnasium seeds."""

    _has_generators = True
    _generators: dict[int, np.random.Generator]

    def __init__(
        self,
        num_envs: int,
        observation_space: Space[Any],
        action_space: Space[Any],
        state_size: int,
        max_episode_steps: int | None,
        autoreset_mode: AutoresetMode | str,
    ) -> None:
        count = as_int("num_envs", num_envs, 1)
        numbers = state_size + 3 * sum(prod(space.shape or ()) for space in (observation_space, action_space))
        check_fits(f"num_envs={count} with state_size={state_size}", count * (8 * numbers + _GENERATOR_BYTES))
        self._state = np.zeros((count, state_size))
        self._generators = {}
        super().__init__(count, observation_space, action_space, max_episode_steps, autoreset_mode)

    @property
    def state(self) -> NDArray[np.float64]:
        """A row for each environment: a view, which steps change and which you may write to."""
        return self._state

    @state.setter
    def state(self, value: ArrayLike) -> None:
        state = as_dtype("state", value, self._state.dtype)
        check_shape("state", state, self._state.shape)
        self._state[:] = state

    def _layouts(self) -> tuple[Any, Any, Any]:
        """The shape and dtype of an observation, those of an action, and the bounds of integer actions."""
        obs, space = as_leaf("observation_space", self.single_observation_space), self.single_action_space
        if isinstance(space, spaces.MultiBinary):
            space = spaces.MultiDiscrete(np.full(space.shape, 2))
        action = as_leaf("action_space", space).field("actions")
        return (obs.shape, obs.dtype), (action.shape, action.dtype), action.bounds

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return super()._arrays() | {"state": self._state}

    def _get_member(self, index: int, name: str) -> Any:
        return self._state[index].copy() if name == "state" else super()._get_member(index, name)

    def _set_member(self, index: int, name: str, value: object) -> None:
        if name == "state":
            state = as_dtype(name, value, self._state.dtype)
            check_shape(name, state, self._state.shape[1:])
            self._state[index] = state
        elif name == "np_random":
            if not isinstance(value, np.random.Generator):
                raise TypeError(f"np_random must be a numpy.random.Generator, got {describe(value)}.")
            self._stepper.seed(index, value)
            self._seeds[index] = UNKNOWN_SEED
        else:
            super()._set_member(index, name, value)

    def _generator_of(self, index: int) -> np.random.Generator:
        self._seed_of(index)
        return self._generators[index]
