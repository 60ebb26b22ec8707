"""The one view that a loop has of environments: a single one or a vector, however that resets."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from fastrl._core.algorithms.steps import EnvSteps, NotFiniteError
from fastrl._core.checks import check_shape, describe
from fastrl._core.envs.stepper import Stepper
from fastrl._spaces import action_to_json, to_parts
from fastrl.agents._nn.arrays import Array, Weights, section
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder
from fastrl.envs._native import NativeVectorEnv
from fastrl.envs._state import get_state, set_state

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]

_MASK = "action_mask"
_STATE = ("obs", "mask", "inputs", "done", "returns", "lengths")
_FLOATS = (np.float32, np.float64)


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
        self.encoder, self.decoder = ObsEncoder(spaces[0]), ActionDecoder(spaces[1])
        if like is not None:
            if in_any_order(self.description()) != in_any_order(like.description()):
                raise ValueError(
                    f"{name} must have the observation and action spaces of env, but they differ."
                )
            self.encoder, self.decoder = like.encoder, like.decoder
        encoder, decoder = self.encoder, self.decoder
        self.env: Any = env
        self.batched = bool(self._lead)
        self.name = f"{name} ({env_name(env)})"
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        decode: Callable[[Array], object] = decoder.many if self._lead else decoder.one
        if not decoder.shape and not decoder.start and decoder.space.dtype == np.int64:
            decode = np.ndarray.copy if self._lead else itemgetter(0)  # the same, with no Python frame
        count = self._lead or (1,)
        super().__init__(
            self._lead,
            np.zeros((*count, *encoder.shape), encoder.dtype),
            np.zeros((*count, *decoder.shape), np.int64 if decoder.discrete else np.float32),
            decoder.size if decoder.discrete else 0,
            plain=encoder.plain,
            next_step=self._mode is AutoresetMode.NEXT_STEP,
            step=env.step,
            decode=decode,
        )

    def reset(self, seed: int) -> None:
        obs, info = self.env.reset(seed=seed)
        self.obs[...] = self._encode(obs)
        self.masked = _MASK in info
        if self.masked:
            self.mask[...] = self._read_mask(info)
        elif self.decoder.masked:
            raise ValueError(f"{self.name} must give info[{_MASK!r}], as env does, but its reset does not.")
        self.start()
        self.compile_if_possible()

    def compile_if_possible(self) -> None:
        """Step compiled environments directly, where nothing in Python stands between them and the network.

        Call it again if the decoder's scaling changes.
        """
        env, encoder, actions = self.env, self.encoder, self.decoder.space
        if (
            getattr(env.step, "__func__", None) is NativeVectorEnv.step
            and self._mode is not AutoresetMode.DISABLED
            and encoder.plain
            and env.single_observation_space.dtype in (np.uint8, *_FLOATS)
            and actions.dtype in ((np.int64,) if self.decoder.discrete else _FLOATS)
        ):
            env_obs = np.zeros(self.obs.shape, env.single_observation_space.dtype)
            self.compile(env_obs, np.zeros(self.actions.shape, actions.dtype), self.decoder.limits())

    def state(self) -> Weights:
        """All that the next steps depend on; nothing for an environment whose state we cannot know."""
        if not (isinstance(self.env, NativeVectorEnv) and self.intact):
            return {}
        own = {name: getattr(self, name) for name in _STATE}
        return own | {f"env.{name}": array for name, array in get_state(self.env).items()}

    def restore(self, state: Weights) -> bool:
        """Returns whether the environments go on where they were. If not, reset them."""
        if not (
            state and isinstance(self.env, NativeVectorEnv) and set_state(self.env, section("env.", state))
        ):
            return False
        for name in _STATE:
            check_shape(name, state[name], getattr(self, name).shape)
            getattr(self, name)[...] = state[name]
        self.just_reset = False
        self.compile_if_possible()
        return True

    def description(self) -> dict[str, Any]:
        """The spaces, as files hold them."""
        return {
            "observations": to_parts(self.encoder.space),
            "actions": action_to_json(self.decoder.space),
        }

    def buffer_spaces(self) -> tuple[Any, Any]:
        """Observations and actions as a buffer stores them."""
        decoder = self.decoder
        actions = (decoder.shape, self.actions.dtype) if decoder.shape else gym.spaces.Discrete(decoder.size)
        return (self.encoder.shape, self.encoder.dtype), actions

    def mask_field(self, name: str) -> dict[str, Any] | None:
        """The `extra_fields` that make a buffer store masks, if there are any."""
        return {name: ((self.decoder.size,), "bool")} if self.masked else None

    def _encode(self, obs: object, unused: Array | bool = False) -> Array:
        """The observations of `unused` environments are never learnt from, and so need not be finite."""
        return self._finite(self._encoded(obs, self._lead), unused)

    def _encoded(self, obs: object, lead: tuple[int, ...]) -> Array:
        try:
            return self.encoder.encode(obs, lead)
        except ValueError as error:
            raise ValueError(f"{self.name} gave an observation that cannot be used: {error}") from None

    def _finite(self, obs: Array, unused: Array | bool) -> Array:
        if obs.dtype.kind == "f" and not (finite := np.isfinite(obs)).all():
            wrong = ~finite.reshape(len(obs), -1).all(axis=1) & ~np.asarray(unused)
            if wrong.any():
                value = obs[wrong][~np.isfinite(obs[wrong])][0]
                raise NotFiniteError(f"{self.name} must give finite observations, got {value}.")
            obs[~finite] = 0
        return obs

    def _read_mask(self, info: Mapping[str, Any], unused: Array | bool = False) -> Array:
        """A mask that is missing, as on the last step of some environments, or `unused`, allows all."""
        if _MASK not in info:
            return np.ones((self.num_envs, self.decoder.size), bool)
        given = info[_MASK]
        if self._lead and isinstance(given, np.ndarray) and given.dtype == object:  # each gave a list
            given = [np.ones(self.decoder.size, bool) if row is None else row for row in given]
        mask = self.decoder.mask(f"info[{_MASK!r}]", given, self._lead)
        if (dead_ends := self.decoder.dead_ends(mask)) is None:
            return mask
        if (dead_ends.any(axis=1) & ~np.asarray(unused) & info.get(f"_{_MASK}", True)).any():
            raise ValueError(
                f"{self.name} must allow an action in a state that does not end the episode, but its "
                f"info[{_MASK!r}] allows none."
            )
        return mask | dead_ends

    # What `EnvSteps` calls.

    def _stepper(self) -> Stepper | None:
        """Without one, the environment's own `step` runs, and says what is wrong."""
        stepper: Stepper = self.env._stepper
        return stepper if stepper.started and not self.env.closed else None

    def _take_obs(self, obs: object) -> None:
        self.obs[...] = self._encode(obs, False if self._mode is AutoresetMode.SAME_STEP else self.terminated)

    def _take_mask(self, info: Mapping[str, Any]) -> None:
        same_step = self._mode is AutoresetMode.SAME_STEP
        self.mask[...] = self._read_mask(info, False if same_step else self.terminated | self.truncated)

    def _end_episodes(self, info: dict[str, Any]) -> None:
        """`final_obs` and `final_mask` are still copies of `obs` and `mask`."""
        if self._mode is AutoresetMode.SAME_STEP:
            self._take_final_states(self.done, info)
        else:
            self._reset_some(self.done.copy())

    def _take_final_states(self, done: Array, info: dict[str, Any]) -> None:
        if "final_obs" not in info:
            raise ValueError(
                "env resets on the same step, so its info must hold 'final_obs', but it does not."
            )
        final, obs = info["final_obs"], self.final_obs
        if isinstance(final, list) or (isinstance(final, np.ndarray) and final.dtype == object):
            for index in np.flatnonzero(done):
                obs[index] = self._encoded(final[index], ())[0]
        else:
            obs[done] = self._encoded(final, self._lead)[done]
        obs[done] = self._finite(obs[done], self.terminated[done])
        if self.masked:
            self.final_mask[done] = self._read_mask(info.get("final_info", {}), True)[done]

    def _reset_some(self, done: Array) -> None:
        if self.between_episodes is not None:
            self.between_episodes()
        obs, info = self.env.reset(options={"reset_mask": done}) if self._lead else self.env.reset(seed=None)
        self.obs[...] = self._encode(obs)
        if self.masked:
            self.mask[done] = self._read_mask(info, ~done)[done]


def env_name(env: object) -> str:
    if isinstance(env, str):
        return env
    return getattr(getattr(env, "spec", None), "id", None) or type(getattr(env, "unwrapped", env)).__name__


def in_any_order(description: dict[str, Any]) -> object:
    """Equal for descriptions of the same spaces, whatever the order of a Dict's keys."""
    return {tuple(part["path"]): part for part in description["observations"]}, description["actions"]
