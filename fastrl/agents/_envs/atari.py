"""Atari games, preprocessed by ale-py: four frames a step, their last two pooled, grey, 84 × 84."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from fastrl._core.checks import as_bool
from fastrl._core.cores import usable_cores
from fastrl._util.extras import require

PREFIX = "ALE/"
_BY_LIVES = ("episodic_life", "life_loss_info")
FOR_EVALUATION = {"reward_clipping": False, **dict.fromkeys(_BY_LIVES, False)}  # the game's own score


def make_atari(env_id: str, count: int, kwargs: Mapping[str, Any]) -> VectorEnv[Any, Any, Any]:
    require("ale_py", extra="atari", purpose=env_id)
    options = {"stack_num": 1, "num_threads": min(count, usable_cores()), **kwargs}
    by_lives = [as_bool(name, options.pop(name, False)) for name in _BY_LIVES]
    if any(by_lives):
        options["autoreset_mode"] = AutoresetMode.SAME_STEP
    env = gym.make_vec(env_id, count, "vector_entry_point", **options)
    env = _EpisodicLife(env) if any(by_lives) else env
    return _SingleFrames(env) if options["stack_num"] == 1 else env


def picture(env: VectorEnv[Any, Any, Any], obs: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The newest frame of an observation, in RGB."""
    frame = obs if isinstance(env, _SingleFrames) else obs[-1]
    return frame if frame.ndim == 3 else np.dstack([frame] * 3)


class _EpisodicLife(VectorWrapper):
    """A lost life ends the episode, and the game goes on. ale-py's own option would restart the game."""

    def reset(self, **arguments: Any) -> Any:
        obs, info = self.env.reset(**arguments)
        self._lives = info["lives"].copy()
        return obs, info

    def step(self, actions: Any) -> Any:
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        lost = (info["lives"] < self._lives) & ~terminated & ~truncated
        self._lives = info["lives"].copy()
        if lost.any():
            info["final_obs"] = info.get("final_obs", obs).copy()
            info["final_obs"][lost] = obs[lost]
        return obs, rewards, terminated | lost, truncated, info


class _SingleFrames(VectorWrapper):
    """Drops the axis of a stack of one, so that `frame_stack` gives the shape that ale-py's stacks have."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        _, *shape = env.single_observation_space.shape or ()
        self.single_observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, **arguments: Any) -> Any:
        obs, info = self.env.reset(**arguments)
        return obs[:, 0], info

    def step(self, actions: Any) -> Any:
        obs, *flags, info = self.env.step(actions)
        if "final_obs" in info:
            info["final_obs"] = info["final_obs"][:, 0]
        return obs[:, 0], *flags, info
