"""What all compiled environments share: Gymnasium's vector interface over a `Stepper`."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_dtype, as_int, check_shape, describe
from fastrl._core.memory import check_fits
from fastrl._core.stepper import Stepper
from fastrl.parallel._conventions import Step, as_autoreset_mode, as_seeds, check_none_over, split_options

_GENERATOR_BYTES = 1000


def _integer_bounds(space: Any) -> NDArray[np.int64] | None:
    if isinstance(space, spaces.Box):
        return None
    count = space.nvec if isinstance(space, spaces.MultiDiscrete) else space.n
    low, count = (0, 2) if isinstance(space, spaces.MultiBinary) else (space.start, count)
    lowest = np.full(space.shape, low, np.int64)
    return np.array([lowest, lowest + np.int64(count) - 1]).reshape(2, -1)


class NativeVectorEnv(VectorEnv[Any, Any, NDArray[Any]], ABC):
    """Environments whose state is a row of numbers. Each has a generator, seeded as Gymnasium seeds it."""

    def __init__(
        self,
        num_envs: int,
        observation_space: Space[Any],
        action_space: Space[Any],
        state_size: int,
        max_episode_steps: int | None,
        autoreset_mode: AutoresetMode | str,
    ) -> None:
        self.num_envs = count = as_int("num_envs", num_envs, 1)
        self.autoreset_mode = as_autoreset_mode(autoreset_mode)
        self._limit = (
            sys.maxsize if max_episode_steps is None else as_int("max_episode_steps", max_episode_steps, 1)
        )
        self._obs_layout = observation_space.shape or (), np.dtype(observation_space.dtype)
        action_dtype = action_space.dtype if isinstance(action_space, spaces.Box) else np.int64
        self._action_layout = action_space.shape or (), np.dtype(action_dtype)
        numbers = state_size + 3 * (prod(self._obs_layout[0]) + prod(self._action_layout[0]))
        check_fits(f"num_envs={count} with state_size={state_size}", count * (8 * numbers + _GENERATOR_BYTES))
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, count)
        self.action_space = batch_space(action_space, count)
        self.metadata = {"render_modes": [], "autoreset_mode": self.autoreset_mode}
        self._state = np.zeros((count, state_size))
        self._elapsed, self._over = np.zeros(count, np.int64), np.zeros(count, np.bool_)
        self._generators: dict[int, np.random.Generator] = {}
        self._manual_resets = self.autoreset_mode is AutoresetMode.DISABLED
        self._build()

    @abstractmethod
    def _functions(self) -> tuple[int, int, int]:
        """The addresses of reset, step and observe, which stay valid for as long as this object."""

    def _build(self) -> None:
        obs_like, actions_like = (
            np.broadcast_to(np.zeros((), dtype), (self.num_envs, *shape))
            for shape, dtype in (self._obs_layout, self._action_layout)
        )
        self._stepper = Stepper(
            self._functions(),
            self._state,
            self._elapsed,
            self._over,
            obs_like,
            actions_like,
            _integer_bounds(self.single_action_space),
            self._limit,
            self.autoreset_mode is AutoresetMode.SAME_STEP,
        )
        for index, generator in self._generators.items():
            self._stepper.draw_from(index, generator)

    @property
    def state(self) -> NDArray[np.float64]:
        """A row for each environment: a view, which steps change and which you may write to."""
        return self._state

    @state.setter
    def state(self, value: ArrayLike) -> None:
        state = as_dtype("state", value, self._state.dtype)
        check_shape("state", state, self._state.shape)
        self._state[:] = state

    def reset(
        self, *, seed: int | Iterable[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """Reset all environments, or those of `options["reset_mask"]`.

        One number as `seed` gives environment i that number plus i.
        """
        self._check_open()
        seeds = as_seeds(seed, self.num_envs)
        mask, options = split_options(options, self.num_envs, started=self._stepper.started)
        settings = self._check_options(options or {})
        indices = np.flatnonzero(mask)
        self._stepper.started = False
        for index in indices.tolist():
            if seeds[index] is not None or index not in self._generators:
                generator = np.random.default_rng(seeds[index])
                self._stepper.draw_from(index, generator)
                self._generators[index] = generator
        self._restart(indices, settings)
        self._stepper.started = True
        return self._stepper.observe(), {}

    def step(self, actions: ArrayLike) -> Step:
        if not self._stepper.started:
            self._check_open()
            raise ResetNeeded("Call reset before the first step, and after a step that has failed.")
        if self._manual_resets:
            check_none_over(self._over)
        return self._stepper.step(actions)

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_stepper"):  # older Gymnasiums also close an environment whose constructor raised
            self._stepper.started = False

    def __enter__(self) -> "NativeVectorEnv":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_stepper": self._stepper.started, "_compiled": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._build()
        self._stepper.started = state["_stepper"]

    def _check_open(self) -> None:
        if self.closed:
            raise RuntimeError("The environments are closed.")

    def _check_options(self, options: dict[str, Any]) -> Any:
        if options:
            raise ValueError(
                f"options holds {describe(list(options))}, which these environments do not take."
            )

    def _restart(self, indices: NDArray[np.intp], settings: Any) -> None:
        self._stepper.reset(indices)
