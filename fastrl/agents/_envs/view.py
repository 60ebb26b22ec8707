"""The one view that a loop has of environments: a single one or a vector, however that resets."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from fastrl._core.buffers.steps import EnvSteps, NotFiniteError, copy_rows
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

    Args:
        name: Of the argument that `env` came from.
        like: A view of the same spaces, whose encoder and decoder this one is to share.

    Attributes:
        between_episodes: Is called when a single environment's episode has ended, before the reset.
        alike: Whether the N are known to be copies of one environment.
    """

    between_episodes: Callable[[], None] | None = None
    alike = False

    def __init__(self, name: str, env: object, like: "Envs | None" = None) -> None:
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
        self.observations, self.actions = ObsEncoder(spaces[0]), ActionDecoder(spaces[1])
        if like is not None:
            if _in_any_order(self.description()) != _in_any_order(like.description()):
                raise ValueError(
                    f"{name} must have the observation and action spaces of env, but they differ."
                )
            self.observations, self.actions = like.observations, like.actions
        encoder, decoder = self.observations, self.actions
        self.env: Any = env
        self.batched = bool(self._lead)
        self._name = f"{name} ({env_name(env)})"
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        decode: Callable[[Array], object] = decoder.many if self._lead else decoder.one
        if decoder.discrete and not decoder.start and decoder.space.dtype == np.int64:
            decode = np.ndarray.copy if self._lead else itemgetter(0)  # the same, with no Python frame
        plain = (encoder.shape, encoder.dtype) if encoder.plain else None
        super().__init__(
            self._lead, env.step, decode, plain, self._step_obs, self._step_mask, self._end_episodes
        )

    def reset(self, seed: int) -> None:
        obs, info = self.env.reset(seed=seed)
        self.obs = self._encode(obs)
        self.mask = self._read_mask(info) if _MASK in info else None
        if self.mask is None and self.actions.masked:
            raise ValueError(f"{self._name} must give info[{_MASK!r}], as env does, but its reset does not.")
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

    def _encode(self, obs: object, unused: Array | bool = False) -> Array:
        """The observations of `unused` environments are never learnt from, and so need not be finite."""
        encoder = self.observations
        rows = copy_rows(obs, self._lead, encoder.shape, encoder.dtype) if encoder.plain else None
        return self._finite(encoder.encode(obs, self._lead), unused) if rows is None else rows

    def _finite(self, obs: Array, unused: Array | bool) -> Array:
        if obs.dtype.kind == "f" and not (finite := np.isfinite(obs)).all():
            wrong = ~finite.reshape(len(obs), -1).all(axis=1) & ~np.asarray(unused)
            if wrong.any():
                value = obs[wrong][~finite[wrong]][0]
                raise NotFiniteError(f"{self._name} must give finite observations, got {value}.")
            obs[~finite] = 0
        return obs

    def _read_mask(self, info: Mapping[str, Any], unused: Array | bool = False) -> Array:
        """A mask that is missing, as on the last step of some environments, or `unused`, allows all."""
        if _MASK not in info:
            return np.ones((self.num_envs, self.actions.size), bool)
        given = info[_MASK]
        if self._lead and isinstance(given, np.ndarray) and given.dtype == object:  # each gave a list
            given = [np.ones(self.actions.size, bool) if row is None else row for row in given]
        mask = self.actions.mask(f"info[{_MASK!r}]", given, self._lead)
        if (allows := mask.any(axis=1)).all():
            return mask.copy()
        if (~allows & ~np.asarray(unused) & info.get(f"_{_MASK}", True)).any():
            raise ValueError(
                f"{self._name} must allow an action in a state that does not end the episode, but its "
                f"info[{_MASK!r}] allows none."
            )
        return mask | ~allows[:, None]

    def _step_obs(self, obs: object, terminated: Array) -> Array:
        return self._encode(obs, False if self._mode is AutoresetMode.SAME_STEP else terminated)

    def _step_mask(self, info: Mapping[str, Any], terminated: Array, truncated: Array) -> Array:
        return self._read_mask(
            info, False if self._mode is AutoresetMode.SAME_STEP else terminated | truncated
        )

    def _end_episodes(self, done: Array, terminated: Array, info: dict[str, Any]) -> tuple[Array, Mask]:
        if self._mode is AutoresetMode.SAME_STEP:
            return self._before_reset(done, terminated, info)
        final = self.obs, self.mask
        if self._mode is AutoresetMode.NEXT_STEP:
            self.valid = ~done
        else:
            self._reset_some(done)
        return final

    def _before_reset(self, done: Array, terminated: Array, info: dict[str, Any]) -> tuple[Array, Mask]:
        """The current observations and masks, but the final ones for the episodes that ended."""
        if "final_obs" not in info:
            raise ValueError(
                "env resets on the same step, so its info must hold 'final_obs', but it does not."
            )
        final, obs = info["final_obs"], self.obs.copy()
        if isinstance(final, list) or (isinstance(final, np.ndarray) and final.dtype == object):
            for index in np.flatnonzero(done):
                obs[index] = self.observations.encode(final[index], ())[0]
        else:
            obs[done] = self.observations.encode(final, self._lead)[done]
        obs[done] = self._finite(obs[done], terminated[done])
        if self.mask is None:
            return obs, None
        return obs, np.where(done[:, None], self._read_mask(info.get("final_info", {}), True), self.mask)

    def _reset_some(self, done: Array) -> None:
        if self.between_episodes is not None:
            self.between_episodes()
        obs, info = self.env.reset(options={"reset_mask": done}) if self._lead else self.env.reset(seed=None)
        self.obs = self._encode(obs)
        if self.mask is not None:
            self.mask = np.where(done[:, None], self._read_mask(info, ~done), self.mask)


def env_name(env: str | AnyEnv) -> str:
    if isinstance(env, str):
        return env
    return getattr(env.spec, "id", None) or type(env.unwrapped).__name__


def _in_any_order(description: dict[str, Any]) -> object:
    return {tuple(part["path"]): part for part in description["observations"]}, description["actions"]
