"""Vector environments by name."""

from functools import partial
from importlib import import_module
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.vector import VectorEnv

from fastrl._core.checks import as_bool, as_int, describe
from fastrl._core.memory import check_fits
from fastrl.envs._cartpole import CartPoleVectorEnv
from fastrl.parallel import WorkerVectorEnv
from fastrl.parallel._conventions import as_autoreset_mode, autoreset_mode_of
from fastrl.parallel._workers.group import MAX_ENVS

_CARTPOLE = "gymnasium.envs.classic_control.cartpole:CartPoleEnv"
_CARTPOLE_OPTIONS = {"autoreset_mode", "max_episode_steps", "sutton_barto_reward"}
_VECTOR_OPTIONS = ("autoreset_mode", "backend", "copy")
_WORKER_OPTIONS = ("backend", "max_episode_steps", "render_mode")  # which our other compiled ids lack
_ENV_BYTES = 4000  # about the least that a Python environment takes


def make_vec(
    env_id: str, num_envs: int, *, workers: int | None = None, **kwargs: Any
) -> VectorEnv[Any, Any, Any]:
    """Many of a Gymnasium environment: compiled where there is such a version, else in workers.

    Either way, the results are those of Gymnasium's `SyncVectorEnv`. An id that has only a
    `vector_entry_point` is made by that, with all of `kwargs`.

    Args:
        env_id: As for `gymnasium.make`.
        num_envs: How many environments; in workers, at most 65,536.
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
    spec = _find_spec(env_id)
    if (native := _native(spec, num_envs, kwargs)) is not None:
        return native
    if spec.entry_point is None:
        return _from_vector_entry_point(spec, num_envs, kwargs)
    check_fits(f"num_envs={num_envs}", num_envs * _ENV_BYTES)
    if num_envs > MAX_ENVS:
        raise ValueError(f"num_envs must be at most {MAX_ENVS:,} for a Python environment, got {num_envs:,}.")
    options = {name: kwargs.pop(name) for name in _VECTOR_OPTIONS if name in kwargs}
    # A worker imports the module of "module:Name-v0" too, for whatever else that sets up.
    factory = partial(gymnasium.make, env_id if ":" in env_id else spec, **kwargs)
    envs = WorkerVectorEnv([factory] * num_envs, workers=workers, **options)
    envs.spec = spec
    return envs


def _find_spec(env_id: str) -> EnvSpec:
    """Unlike `gymnasium.spec`, this also takes "module:Name-v0", and a name without a version."""
    module, _, full_name = env_id.rpartition(":")
    if module:
        import_module(module)
    namespace, name, version = parse_env_id(full_name)
    if version is None:
        version = find_highest_version(namespace, name)
    return gymnasium.spec(get_env_id(namespace, name, version))


def _from_vector_entry_point(
    spec: EnvSpec, num_envs: int, kwargs: dict[str, Any]
) -> VectorEnv[Any, Any, Any]:
    if kwargs.pop("backend", None) is not None:
        raise ValueError(f"backend needs an entry_point, but {spec.id} has only a vector_entry_point.")
    asked = as_autoreset_mode(kwargs["autoreset_mode"]) if "autoreset_mode" in kwargs else None
    envs = gymnasium.make_vec(spec, num_envs, "vector_entry_point", **kwargs)
    if asked is not None and (mode := autoreset_mode_of(envs)) is not asked:
        envs.close()
        raise ValueError(f"autoreset_mode must be {mode.value!r} for {spec.id}, got {asked.value!r}.")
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
