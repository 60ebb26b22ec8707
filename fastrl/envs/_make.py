"""Vector environments by name."""

from functools import partial
from importlib import import_module
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from fastrl._core.checks import as_bool, as_int, describe
from fastrl._core.memory import check_fits
from fastrl.envs._cartpole import CartPoleVectorEnv
from fastrl.parallel import WorkerVectorEnv

_CARTPOLE = "gymnasium.envs.classic_control.cartpole:CartPoleEnv"
_CARTPOLE_OPTIONS = {"autoreset_mode", "max_episode_steps", "sutton_barto_reward"}
_VECTOR_OPTIONS = ("autoreset_mode", "backend", "copy")
_WORKER_OPTIONS = ("backend", "max_episode_steps", "render_mode")  # which our other compiled ids lack
_ENV_BYTES = 4000  # about the least that a Python environment takes


def make_vec(
    env_id: str, num_envs: int, *, workers: int | None = None, **kwargs: Any
) -> VectorEnv[Any, Any, Any]:
    """Many of a Gymnasium environment: compiled where there is such a version, else in workers.

    Either way, the results are those of Gymnasium's `SyncVectorEnv`.

    Args:
        env_id: As for `gymnasium.make`.
        num_envs: How many environments.
        workers: How many workers, if any are needed; by default one for each core.
        **kwargs: `autoreset_mode`, `backend` and `copy` are as for `WorkerVectorEnv`, and the rest go to
            `gymnasium.make`. With a `backend` or a `render_mode`, CartPole too runs in workers.

    Example:
        >>> envs = make_vec("CartPole-v1", 64)
        >>> envs.reset(seed=0)[0].shape
        (64, 4)
    """
    if not isinstance(env_id, str):
        raise TypeError(f'env_id must be a name such as "CartPole-v1", got {describe(env_id)}.')
    num_envs = as_int("num_envs", num_envs, 1)
    if workers is not None:
        as_int("workers", workers, 1)
    if kwargs.get("max_episode_steps") is not None:
        as_int("max_episode_steps", kwargs["max_episode_steps"], -1)
    if env_id.startswith("fastrl/"):
        import_module("fastrl.optical")  # registers its ids
    spec = gymnasium.registry.get(env_id)
    if spec is not None and (native := _native(spec, num_envs, kwargs)) is not None:
        return native
    check_fits(f"num_envs={num_envs}", num_envs * _ENV_BYTES)
    options = {name: kwargs.pop(name) for name in _VECTOR_OPTIONS if name in kwargs}
    factory = partial(gymnasium.make, spec or env_id, **kwargs)
    if spec is None:  # "module:Name-v0", a name without a version, or a mistake for Gymnasium to explain
        with factory() as env:
            spec = env.unwrapped.spec
    envs = WorkerVectorEnv([factory] * num_envs, workers=workers, **options)
    envs.spec = spec
    return envs


def _native(spec: EnvSpec, num_envs: int, kwargs: dict[str, Any]) -> VectorEnv[Any, Any, Any] | None:
    given = {name: value for name, value in {**spec.kwargs, **kwargs}.items() if value is not None}
    options = {"max_episode_steps": spec.max_episode_steps, **given}
    as_bool("copy", options.pop("copy", True))  # the results are new arrays in any case
    if spec.namespace == "fastrl" and spec.vector_entry_point and not given.keys() & _WORKER_OPTIONS:
        own = {name: value for name, value in kwargs.items() if name not in (*_WORKER_OPTIONS, "copy")}
        return gymnasium.make_vec(spec, num_envs, "vector_entry_point", **own)
    if spec.entry_point != _CARTPOLE or spec.additional_wrappers or options.keys() - _CARTPOLE_OPTIONS:
        return None
    if options["max_episode_steps"] == -1:  # Gymnasium's way to ask for no limit
        options["max_episode_steps"] = None
    envs = CartPoleVectorEnv(num_envs, **options)
    envs.spec = spec
    return envs
