"""From what the user names to the environments that a trained policy plays in."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from typing import Any

import gymnasium as gym

from fastrl._core.checks import describe
from fastrl.agents._envs import atari
from fastrl.agents._envs.opening import make_from_id
from fastrl.agents._envs.video import check_renders, rendered
from fastrl.agents._envs.view import Envs, in_any_order
from fastrl.agents._envs.wrappers import resolve_wrappers
from fastrl.agents._nn.arrays import Array
from fastrl.agents._nn.policy import Policy
from fastrl.agents._nn.policy_file import to_description
from fastrl.envs._make import without_vector_options
from fastrl.envs._native import NativeVectorEnv

_MAX_COMPILED = 256  # episodes side by side
_ATARI_FPS, _DEFAULT_FPS = 15, 30


class Source:
    """The arguments are those of `evaluate`."""

    def __init__(self, env: Any, env_kwargs: object, wrappers: object, policy: Policy) -> None:
        architecture = policy._architecture
        if env_kwargs is not None and not isinstance(env_kwargs, Mapping):
            raise TypeError(f"env_kwargs must be a dictionary, got {describe(env_kwargs)}.")
        self._wrappers, _ = resolve_wrappers(wrappers)
        if (env_kwargs or self._wrappers) and not isinstance(env, str):
            name = "env_kwargs" if env_kwargs else "wrappers"
            raise ValueError(f"{name} needs env to be an id, got an environment that is already made.")
        if (
            isinstance(env, gym.wrappers.FrameStackObservation)
            and env.stack_size == architecture.frame_stack > 1
        ):
            env = env.env  # the view stacks them
        self._env, self._policy = env, policy
        self._is_atari = isinstance(env, str) and env.startswith(atari.PREFIX)
        self._kwargs = without_vector_options(env_kwargs or {}) | (
            atari.FOR_EVALUATION if self._is_atari else {}
        )

    @contextmanager
    def opened(self, episodes: int) -> Iterator[Envs]:
        """One environment, or one for each episode where they are compiled."""
        with ExitStack() as stack:
            env = stack.enter_context(self._made(1))
            if isinstance(self._env, str) and isinstance(env, NativeVectorEnv):
                env = stack.enter_context(self._made(min(episodes, _MAX_COMPILED)))
            yield self._view(env)

    @contextmanager
    def filmed(self) -> Iterator[tuple[Envs, Callable[[], Array], float]]:
        """An environment, what gives its picture, and the pictures in a second."""
        with ExitStack() as stack:
            if self._is_atari:  # ale-py's vector environment does not render, so this is what the policy sees
                envs = self._view(stack.enter_context(self._made(1)))
                yield envs, lambda: atari.picture(envs.env, envs.obs[0]), _ATARI_FPS
                return
            if isinstance(self._env, str):  # one that cannot render may not even take a render_mode
                with self._made(1) as env:  # and the compiled versions of Gymnasium's own never do
                    if not str(getattr(env.spec, "entry_point", "")).startswith("gymnasium.envs."):
                        check_renders(env)
            envs = self._view(stack.enter_context(self._made(1, render_mode="rgb_array")))
            envs.alike = True  # only the first is shown
            yield envs, partial(rendered, envs), envs.env.metadata.get("render_fps") or _DEFAULT_FPS

    def _made(self, count: int, **kwargs: Any) -> Any:
        if not isinstance(self._env, str):
            return nullcontext(self._env)
        return closing(make_from_id(self._env, count, self._kwargs | kwargs, self._wrappers))

    def _view(self, env: Any) -> Envs:
        envs = Envs("env", env)
        envs.alike = isinstance(self._env, str)
        network, encoder, decoder = self._policy._architecture, envs.encoder, envs.decoder
        if network.per_candidate:  # any number of them
            fits = decoder.discrete and encoder.shape == (decoder.size, network.observations.shape[1])
        else:
            fits = in_any_order(envs.description()) == in_any_order(to_description(network))
            envs.encoder = network.observations  # a Dict's parts in the policy's order
        if not fits:
            spaces = [getattr(env, f"{'single_' * envs.batched}{x}_space") for x in ("observation", "action")]
            raise ValueError(
                f"{envs.name} must have the spaces that {self._policy} was trained with, got "
                f"{spaces[0]!s:.200} and {spaces[1]!s:.200}."
            )
        decoder.scaling, decoder.masked = network.actions.scaling, network.actions.masked
        return envs
