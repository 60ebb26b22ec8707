"""From what the user names to the environments that a run trains and evaluates in."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from importlib import import_module
from typing import Any

import gymnasium as gym

import fastrl
from fastrl._util.extras import MissingExtraError
from fastrl.agents._envs import atari
from fastrl.agents._envs.view import AnyEnv, Envs
from fastrl.parallel import WorkerError, WorkerVectorEnv

_VECTOR_OPTIONS = ("autoreset_mode", "backend", "copy", "workers")
_MAX_EVAL_ENVS = 20  # as many as the last evaluation has episodes


def open_envs(
    stack: ExitStack, env: str | AnyEnv, eval_env: str | AnyEnv, count: int, kwargs: Mapping[str, Any]
) -> tuple[Envs, Envs]:
    """Environments for training and for evaluation. Those made from an id are closed with `stack`."""
    if isinstance(env, str):
        env = stack.enter_context(closing(_make(env, count, kwargs)))
    envs = Envs("env", env)
    if isinstance(eval_env, str):
        # A few episodes side by side pay in a compiled environment, but do not repay a second set of workers.
        count = 1 if isinstance(env, WorkerVectorEnv) else min(count, _MAX_EVAL_ENVS)
        kwargs = {name: value for name, value in kwargs.items() if name not in _VECTOR_OPTIONS}
        if eval_env.startswith(atari.PREFIX):
            kwargs |= atari.FOR_EVALUATION
        eval_env = stack.enter_context(closing(_make(eval_env, count, kwargs)))
    eval_envs = Envs("eval_env", eval_env)
    if eval_envs.description() != envs.description():
        raise ValueError("eval_env must have the observation and action spaces of env, but they differ.")
    return envs, eval_envs


def _make(env_id: str, count: int, kwargs: Mapping[str, Any]) -> AnyEnv:
    try:
        if env_id.startswith(atari.PREFIX):
            return atari.make_atari(env_id, count, kwargs)
        if env_id.startswith("fastrl/"):
            import_module("fastrl.optical")  # registers its ids
        return gym.make(env_id, **kwargs) if count == 1 else fastrl.make_vec(env_id, count, **kwargs)
    except MissingExtraError:
        raise
    except (
        gym.error.Error,
        AssertionError,
        ImportError,
        KeyError,
        TypeError,
        ValueError,
        WorkerError,
    ) as error:
        reason = error.__cause__ if isinstance(error, WorkerError) and error.__cause__ else error
        raise ValueError(f"Cannot make the environment {env_id!r}: {reason}") from error
