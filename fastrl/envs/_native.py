"""Gymnasium's vector interface over compiled `Dynamics`."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_int, describe
from fastrl._core.envs.dynamics import Dynamics
from fastrl._core.envs.stepper import Stepper
from fastrl.parallel._conventions import Step, as_autoreset_mode, as_seeds, check_none_done, split_options


class NativeVectorEnv(VectorEnv[Any, Any, NDArray[Any]], ABC):
    """A subclass checks `num_envs`, and sets what `_make_dynamics` reads, before this constructor runs."""

    _closed_error: type[Exception] = RuntimeError

    def __init__(
        self,
        num_envs: int,
        observation_space: Space[Any],
        action_space: Space[Any],
        max_episode_steps: int | None,
        autoreset_mode: AutoresetMode | str,
    ) -> None:
        self.num_envs = num_envs
        self.autoreset_mode = as_autoreset_mode(autoreset_mode)
        self.metadata = {"render_modes": [], "autoreset_mode": self.autoreset_mode}
        self.single_observation_space = observation_space
        self.single_action_space = action_space
        self.observation_space = batch_space(observation_space, num_envs)
        self.action_space = batch_space(action_space, num_envs)
        self._limit = (
            sys.maxsize if max_episode_steps is None else as_int("max_episode_steps", max_episode_steps, 1)
        )
        self._stepper = Stepper(self._make_dynamics(), self._limit, self.autoreset_mode.value)

    @abstractmethod
    def _make_dynamics(self) -> Dynamics:
        """Called when the environments are made, and again when they are unpickled."""

    def _reset_options(self, options: dict[str, Any]) -> NDArray[np.float64] | None:
        """The numbers that the dynamics take for the options of one reset, if it has any."""
        raise ValueError(f"options holds {describe(list(options))}, which these environments do not take.")

    def reset(
        self, *, seed: int | Iterable[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """Reset all environments, or those of `options["reset_mask"]`.

        One number as `seed` gives environment i that number plus i.
        """
        self._check_open()
        seeds = as_seeds(seed, self.num_envs)
        mask, options = split_options(options, self.num_envs, started=self._stepper.started)
        chosen = {index: seeds[index] for index in np.flatnonzero(mask).tolist()}
        self._stepper.reset(chosen, self._reset_options(options) if options else None)
        return self._stepper.observe()

    def step(self, actions: ArrayLike) -> Step:
        if self.closed or not self._stepper.ready:
            self._check_started()
            check_none_done(self._stepper.done)
        return self._stepper.step(actions)

    def __enter__(self) -> "NativeVectorEnv":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        stepper = self._stepper
        return vars(self) | {"_stepper": stepper.started, "_elapsed": stepper.elapsed, "_over": stepper.done}

    def __setstate__(self, state: dict[str, Any]) -> None:
        elapsed, done = state.pop("_elapsed"), state.pop("_over")
        vars(self).update(state)
        self._stepper = stepper = Stepper(self._make_dynamics(), self._limit, self.autoreset_mode.value)
        stepper.started, stepper.elapsed[:], stepper.done[:] = state["_stepper"], elapsed, done

    def _check_open(self) -> None:
        if self.closed:
            raise self._closed_error("The environments are closed.")

    def _check_started(self) -> None:
        self._check_open()
        if not self._stepper.started:
            raise ResetNeeded("Call reset before the first step, and after a step that has failed.")
