"""The one view that a loop has of environments: a single one or a vector, however that resets."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from fastrl._core.buffers.steps import EpisodeStatistics
from fastrl._core.checks import describe
from fastrl._spaces import action_to_json, to_parts
from fastrl.agents._nn.arrays import Array, Mask
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]

# rewards, next_obs, next_mask, terminated, truncated, valid. next_obs and next_mask are where the action led,
# even if a reset followed. valid is false for an environment that only reset, and None if none did.
Transition = tuple[Array, Array, Mask, Array, Array, Mask]

_MASK = "action_mask"


class Envs(EpisodeStatistics):
    """N environments that reset themselves, seen through arrays with a leading axis N.

    A single environment is a vector without that axis and without autoreset. A step that only reset an
    environment is no transition, and does not count in `steps`.

    Attributes:
        obs: The encoded observations to act on next.
        mask: The actions allowed there; None if the environment's `reset` gives no masks.
        just_reset: Whether `reset` came after the last step.
    """

    obs: Array
    mask: Mask

    def __init__(self, name: str, env: object) -> None:
        self._lead: tuple[int, ...]
        if isinstance(env, VectorEnv):
            self._lead, spaces = (env.num_envs,), (env.single_observation_space, env.single_action_space)
            # Vector environments of one class can share their metadata, so the attribute is the safer source.
            mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        elif isinstance(env, gym.Env):
            self._lead, spaces, mode = (), (env.observation_space, env.action_space), AutoresetMode.DISABLED
        else:
            raise TypeError(
                f"{name} must be a Gymnasium id, environment or vector environment, got {describe(env)}."
            )
        super().__init__(self._lead[0] if self._lead else 1)
        self.observations, self.actions = ObsEncoder(spaces[0]), ActionDecoder(spaces[1])
        self.just_reset = False
        self._env: Any = env
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._decode: Callable[[Array], object] = self.actions.many if self._lead else self.actions.one
        if self.actions.discrete and not self.actions.start:  # the same, with no Python frame on the way
            self._decode = np.ndarray.copy if self._lead else itemgetter(0)
        self._valid: Mask = None

    def reset(self, seed: int) -> None:
        obs, info = self._env.reset(seed=seed)
        self.obs = self.observations.encode(obs, self._lead)
        self.mask = self._read_mask(info) if _MASK in info else None
        self.returns[:] = self.lengths[:] = 0
        self._valid, self.just_reset = None, True

    def step(self, actions: Array) -> Transition:
        obs, rewards, terminated, truncated, info = self._env.step(self._decode(actions))
        self.obs = next_obs = self.observations.encode(obs, self._lead)
        self.mask = next_mask = None if self.mask is None else self._read_mask(info)
        valid, self._valid, self.just_reset = self._valid, None, False
        rewards, terminated, truncated, done = self.tally(rewards, terminated, truncated, valid)
        if done is not None:
            if self._mode is AutoresetMode.DISABLED:
                self._reset_some(done)
            elif self._mode is AutoresetMode.NEXT_STEP:
                self._valid = ~done
            else:
                next_obs, next_mask = self._before_reset(np.flatnonzero(done), info)
        return rewards, next_obs, next_mask, terminated, truncated, valid

    def description(self) -> dict[str, Any]:
        """The spaces, as files hold them."""
        return {
            "observations": to_parts(self.observations.space),
            "actions": action_to_json(self.actions.space),
        }

    def buffer_spaces(self) -> tuple[Any, Any]:
        """Observations and actions as a buffer stores them."""
        size = self.actions.size
        actions = gym.spaces.Discrete(size) if self.actions.discrete else ((size,), "float32")
        return (self.observations.shape, self.observations.dtype), actions

    def mask_field(self, name: str) -> dict[str, Any] | None:
        """The `extra_fields` that make a buffer store masks, if there are any."""
        return None if self.mask is None else {name: ((self.actions.size,), "bool")}

    def _read_mask(self, info: Mapping[str, Any]) -> Array:
        if _MASK not in info:  # as on the last step of some environments
            return np.ones((self.num_envs, self.actions.size), bool)
        return self.actions.mask(f"info[{_MASK!r}]", info[_MASK], self._lead)

    def _before_reset(self, ended: Array, info: dict[str, Any]) -> tuple[Array, Mask]:
        """The current observations and masks, but the final ones for the episodes that ended."""
        if "final_obs" not in info:
            raise ValueError(
                "env resets on the same step, so its info must hold 'final_obs', but it does not."
            )
        final, obs = info["final_obs"], self.obs.copy()
        if isinstance(final, list) or (isinstance(final, np.ndarray) and final.dtype == object):
            for index in ended:
                obs[index] = self.observations.encode(final[index], ())[0]
        else:
            obs[ended] = self.observations.encode(final, self._lead)[ended]
        if self.mask is None:
            return obs, None
        mask = self.mask.copy()
        mask[ended] = self._read_mask(info.get("final_info", {}))[ended]
        return obs, mask

    def _reset_some(self, done: Array) -> None:
        obs, info = (
            self._env.reset(options={"reset_mask": done}) if self._lead else self._env.reset(seed=None)
        )
        self.obs = self.observations.encode(obs, self._lead)
        if self.mask is not None:
            self.mask = np.where(done[:, None], self._read_mask(info), self.mask)
