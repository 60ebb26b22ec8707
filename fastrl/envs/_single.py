"""One compiled environment, as `gymnasium.make` returns it."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_int, as_numbers, check_shape, describe
from fastrl.envs._native import NativeVectorEnv
from fastrl.parallel._conventions import as_seed


def check_no_rendering(render_mode: object) -> None:
    if render_mode is not None:
        raise TypeError(f"render_mode must be None, since nothing is drawn, got {describe(render_mode)}.")


class SingleEnv(gym.Env[Any, Any]):
    """Wraps a vector of one environment that does not reset itself."""

    def __init__(self, vector: NativeVectorEnv) -> None:
        self._vector = vector
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        seed = None if seed is None else as_seed("seed", seed)
        obs, info = self._vector.reset(seed=seed, options=options)
        super().reset(seed=seed)
        return self._observation(obs), _first(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            obs, rewards, terminated, truncated, info = self._vector.step(self._as_batch(action))
        except gym.error.ResetNeeded:
            raise gym.error.ResetNeeded("No episode is under way: call reset() before step().") from None
        return self._observation(obs), rewards.item(), terminated.item(), truncated.item(), _first(info)

    def _observation(self, batch: NDArray[Any]) -> Any:
        """A Box without axes holds arrays too, and only a Discrete space numbers."""
        return batch[0] if isinstance(self.observation_space, gym.spaces.Discrete) else batch[0, ...]

    def _as_batch(self, action: Any) -> NDArray[Any]:
        if isinstance(space := self.action_space, gym.spaces.Discrete):
            low = int(space.start)
            return np.array([as_int("action", action, low, low + int(space.n) - 1)])
        check_shape("action", array := as_numbers("action", action), space.shape or ())
        return array[None]


def _first(info: dict[str, Any]) -> dict[str, Any]:
    return {name: values[0] for name, values in info.items() if name[0] != "_"}
