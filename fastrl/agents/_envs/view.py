"""The one view that a loop has of environments: a single one or a vector, however that resets."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from fastrl._core.buffers.steps import EnvSteps
from fastrl._core.checks import describe
from fastrl._spaces import action_to_json, to_parts
from fastrl.agents._nn.arrays import Array, Mask
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]

# rewards, next_obs, next_mask, terminated, truncated, valid. next_obs and next_mask are where the action led,
# even if a reset followed. valid is false for an environment that only reset, and None if none did.
Transition = tuple[Array, Array, Mask, Array, Array, Mask]

_MASK = "action_mask"


class Envs(EnvSteps):
    """N environments that reset themselves, seen through arrays with a leading axis N.

    A single environment is a vector without that axis and without autoreset. A step that only reset an
    environment is no transition, and does not count in `steps`.
    """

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
        self.observations, self.actions = encoder, decoder = ObsEncoder(spaces[0]), ActionDecoder(spaces[1])
        self._env: Any = env
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        decode: Callable[[Array], object] = decoder.many if self._lead else decoder.one
        if decoder.discrete and not decoder.start:  # the same, with no Python frame on the way
            decode = np.ndarray.copy if self._lead else itemgetter(0)
        plain = (encoder.shape, encoder.dtype) if encoder.plain else None
        super().__init__(
            self._lead, env.step, decode, plain, self._encode, self._read_mask, self._end_episodes
        )

    def reset(self, seed: int) -> None:
        obs, info = self._env.reset(seed=seed)
        self.obs = self._encode(obs)
        self.mask = self._read_mask(info) if _MASK in info else None
        self.returns[:] = self.lengths[:] = 0
        self.valid, self.just_reset = None, True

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

    def _encode(self, obs: object) -> Array:
        return self.observations.encode(obs, self._lead)

    def _read_mask(self, info: Mapping[str, Any]) -> Array:
        if _MASK not in info:  # as on the last step of some environments
            return np.ones((self.num_envs, self.actions.size), bool)
        return self.actions.mask(f"info[{_MASK!r}]", info[_MASK], self._lead)

    def _end_episodes(self, done: Array, info: dict[str, Any]) -> tuple[Array, Mask]:
        if self._mode is AutoresetMode.SAME_STEP:
            return self._before_reset(np.flatnonzero(done), info)
        final = self.obs, self.mask
        if self._mode is AutoresetMode.NEXT_STEP:
            self.valid = ~done
        else:
            self._reset_some(done)
        return final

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
            obs[ended] = self._encode(final)[ended]
        if self.mask is None:
            return obs, None
        mask = self.mask.copy()
        mask[ended] = self._read_mask(info.get("final_info", {}))[ended]
        return obs, mask

    def _reset_some(self, done: Array) -> None:
        obs, info = (
            self._env.reset(options={"reset_mask": done}) if self._lead else self._env.reset(seed=None)
        )
        self.obs = self._encode(obs)
        if self.mask is not None:
            self.mask = np.where(done[:, None], self._read_mask(info), self.mask)
