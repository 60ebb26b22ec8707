"""From what the user names to the environments that a run trains and evaluates in."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorWrapper

from fastrl._util.extras import MissingExtraError
from fastrl.agents._envs import atari
from fastrl.agents._envs.sharing import independent_copy, share_state
from fastrl.agents._envs.view import AnyEnv, Envs
from fastrl.envs._make import Wrapper, make_envs, without_vector_options
from fastrl.envs._native import NativeVectorEnv
from fastrl.parallel import WorkerError, WorkerVectorEnv

_MAX_EVAL_ENVS = 20  # as many as the last evaluation has episodes


def open_envs(
    stack: ExitStack,
    env: str | AnyEnv,
    eval_env: str | AnyEnv,
    count: int,
    kwargs: Mapping[str, Any],
    wrappers: Sequence[Wrapper],
    *,
    interleaved: bool,
) -> tuple[Envs, Envs, bool]:
    """Environments for training and for evaluation, and whether they share their state.

    Those that are made here are closed with `stack`. Evaluation that is `interleaved` with training gets a
    copy of the training environment where it can.
    """
    is_atari = isinstance(env, str) and env.startswith(atari.PREFIX)
    alike = isinstance(eval_env, str)
    same_id = alike and isinstance(env, str) and env == eval_env
    if isinstance(env, str):
        env = stack.enter_context(closing(make_from_id(env, count, kwargs, wrappers)))
    envs = Envs("env", env)
    envs.encoder.blank_padding = is_atari
    if isinstance(eval_env, str):
        # Episodes side by side pay in a compiled environment, but do not repay a second set of workers.
        count = 1 if isinstance(env, WorkerVectorEnv) else min(count, _MAX_EVAL_ENVS)
        count = _MAX_EVAL_ENVS if isinstance(env, NativeVectorEnv) and same_id else count
        kwargs = without_vector_options(kwargs)
        if eval_env.startswith(atari.PREFIX):
            kwargs |= atari.FOR_EVALUATION
        eval_env = stack.enter_context(closing(make_from_id(eval_env, count, kwargs, wrappers)))
    eval_envs = Envs("eval_env", eval_env, envs)
    _refuse_running_statistics(env, eval_env)
    shared = share_state(env, eval_env)
    if shared and interleaved and (copied := independent_copy(eval_env)) is not None:
        eval_envs, shared = Envs("eval_env", copied, envs), False
    eval_envs.alike = alike
    return envs, eval_envs, shared


def _refuse_running_statistics(env: AnyEnv, eval_env: AnyEnv) -> None:
    """Gymnasium's normalising wrappers keep state that no policy file or checkpoint has."""
    for name, each in (("env", env), ("eval_env", eval_env)):
        if _has_wrapper_attr(each, "obs_rms"):
            raise ValueError(
                f"{name} must not be under NormalizeObservation, whose statistics the saved policy would "
                "lack. Drop the wrapper, and set normalize_observations."
            )
    if _has_wrapper_attr(eval_env, "return_rms"):
        raise ValueError(
            "The environment for evaluation must not be under NormalizeReward, which would falsify "
            "eval_return. Drop the wrapper and set scale_rewards, or pass a plain eval_env."
        )


def _has_wrapper_attr(env: Any, name: str) -> bool:
    while isinstance(env, VectorWrapper):
        if name in vars(env):
            return True
        env = env.env
    if isinstance(env, gym.Env):
        return env.has_wrapper_attr(name)
    with suppress(AttributeError, NotImplementedError):  # not every vector environment has `call`
        return any(env.call("has_wrapper_attr", name))
    return False


def make_from_id(env_id: str, count: int, kwargs: Mapping[str, Any], wrappers: Sequence[Wrapper]) -> AnyEnv:
    try:
        if not env_id.startswith(atari.PREFIX):
            return make_envs(env_id, count, kwargs, wrappers)
        if wrappers:
            raise ValueError(f"it is a vector environment. For wrappers, name the raw game ale_py:{env_id}.")
        return atari.make_atari(env_id, count, kwargs)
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
