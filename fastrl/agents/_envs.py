"""One way to step a single environment or a vector one, whichever way that resets."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from fastrl._core.checks import describe
from fastrl._core.steps import SingleStep, tally
from fastrl.agents._spaces import Actions, Array, Mask, Observations

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]

# rewards, next_obs, next_mask, terminated, truncated, valid. next_obs and next_mask are where the action led,
# even if a reset followed. valid is false for an environment that only reset, and None if none did.
Transition = tuple[Array, Array, Mask, Array, Array, Mask]

_MASK = "action_mask"
_MASK_NAME = "info['action_mask']"
_NO, _YES = np.array([False]), np.array([True])


class Envs(ABC):
    """N environments that reset themselves, seen through arrays with a leading axis N.

    Attributes:
        obs: The rows to act on next.
        mask: The actions allowed there; None if the environment's `reset` gives no masks.
        steps: Transitions so far. A step that only reset an environment is not one.
        episodes: (environment, return, length) of finished episodes, until the reader clears the list.
        any_truncated: Whether the last step truncated an episode.
        just_reset: Whether `reset` came after the last step.
    """

    obs: Array
    mask: Mask

    def __init__(self, count: int, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        self.count = count
        self.observations = Observations.of(observation_space)
        self.actions = Actions.of(action_space)
        self.steps = 0
        self.episodes: list[tuple[int, float, int]] = []
        self.any_truncated = False
        self.just_reset = False

    @abstractmethod
    def reset(self, seed: int) -> None: ...

    @abstractmethod
    def step(self, choices: Array) -> Transition: ...

    @abstractmethod
    def starting(self) -> Array:
        """Whether each environment has yet to take a step in its episode."""

    @abstractmethod
    def returns(self) -> list[float]:
        """The return so far of each environment's episode."""

    def buffer_spaces(self) -> tuple[Any, Any]:
        """Observations and choices as a buffer stores them."""
        size = self.actions.size
        choices = gym.spaces.Discrete(size) if self.actions.discrete else ((size,), "float32")
        return (self.observations.shape, self.observations.dtype), choices

    def mask_field(self, name: str) -> dict[str, Any] | None:
        """The `extra_fields` that make a buffer store masks, if there are any."""
        return None if self.mask is None else {name: ((self.actions.size,), "bool")}

    def _read_mask(self, info: Mapping[str, Any], lead: tuple[int, ...]) -> Array:
        if _MASK not in info:  # as on the last step of some environments
            return np.ones((self.count, self.actions.size), bool)
        return self.actions.mask(_MASK_NAME, info[_MASK], lead)


class SingleEnv(SingleStep, Envs):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(1, env.observation_space, env.action_space)
        self._env = env
        self._env_step = env.step
        self._indexed = self.actions.layout.get("start") == 0
        if self.observations.plain:
            self._row = np.empty((1, *self.observations.shape), self.observations.dtype)

    def reset(self, seed: int) -> None:
        self._start_episode(seed)
        self.just_reset = True

    def starting(self) -> Array:
        return _NO if self._length else _YES

    def returns(self) -> list[float]:
        return [self._return]

    def _start_episode(self, seed: int | None) -> None:
        obs, info = self._env.reset(seed=seed)
        masked = self.mask is not None if seed is None else _MASK in info
        self.obs = self.row_of(obs)
        self.mask = self._read_mask(info, ()) if masked else None
        self._return, self._length = 0.0, 0

    def _end_episode(self) -> None:
        self.episodes.append((0, self._return, self._length))
        self._start_episode(None)


class ManyEnvs(Envs):
    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        self._env = env
        # Vector environments of one class can share their metadata, so the attribute is the safer source.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)

    def reset(self, seed: int) -> None:
        obs, info = self._env.reset(seed=seed)
        self.obs = self.observations.many(obs, self.count)
        self.mask = self._read_mask(info, (self.count,)) if _MASK in info else None
        self._returns, self._lengths = np.zeros(self.count), np.zeros(self.count, np.int64)
        self._next_valid: Mask = None
        self.just_reset = True

    def starting(self) -> Array:
        return self._lengths == 0

    def returns(self) -> list[float]:
        return self._returns.tolist()

    def step(self, choices: Array) -> Transition:
        obs, rewards, terminated, truncated, info = self._env.step(self.actions.many(choices))
        self.obs = next_obs = self.observations.many(obs, self.count)
        self.mask = next_mask = None if self.mask is None else self._read_mask(info, (self.count,))
        valid, self._next_valid = self._next_valid, None
        rewards, terminated, truncated, done, self.any_truncated, steps = tally(
            rewards, terminated, truncated, valid, self._returns, self._lengths, self.episodes
        )
        self.steps += steps
        self.just_reset = False
        if done is not None:
            if self._mode is AutoresetMode.NEXT_STEP:
                self._next_valid = ~done
            elif self._mode is AutoresetMode.SAME_STEP:
                next_obs, next_mask = self._before_reset(np.flatnonzero(done), info)
            else:
                self._reset_some(done)
        return rewards, next_obs, next_mask, terminated, truncated, valid

    def _before_reset(self, ended: Array, info: dict[str, Any]) -> tuple[Array, Mask]:
        """The current rows, with what the ended episodes showed last in place of their successors' first."""
        if "final_obs" not in info:
            raise ValueError(
                "env resets on the same step, so its info must hold 'final_obs', but it does not."
            )
        final, obs = info["final_obs"], self.obs.copy()
        if isinstance(final, list) or (isinstance(final, np.ndarray) and final.dtype == object):
            for index in ended:
                obs[index] = self.observations.one(final[index])[0]
        else:
            obs[ended] = self.observations.many(final, self.count)[ended]
        if self.mask is None:
            return obs, None
        mask = self.mask.copy()
        mask[ended] = self._read_mask(info.get("final_info", {}), (self.count,))[ended]
        return obs, mask

    def _reset_some(self, done: Array) -> None:
        obs, info = self._env.reset(options={"reset_mask": done})
        self.obs = self.observations.many(obs, self.count)
        if self.mask is not None:
            self.mask = np.where(done[:, None], self._read_mask(info, (self.count,)), self.mask)


def as_envs(name: str, env: object) -> Envs:
    if isinstance(env, VectorEnv):
        return ManyEnvs(env)
    if isinstance(env, gym.Env):
        return SingleEnv(env)
    raise TypeError(f"{name} must be a Gymnasium id, environment or vector environment, got {describe(env)}.")
