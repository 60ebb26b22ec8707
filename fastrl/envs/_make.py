"""Vector environments by name."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.vector import AutoresetMode, VectorEnv

from fastrl._core.checks import as_bool, as_int, describe
from fastrl._core.memory import check_fits
from fastrl.envs import _classic, _registration
from fastrl.envs._cartpole import CartPoleVectorEnv
from fastrl.envs._numba import NumbaVectorEnv
from fastrl.parallel import WorkerVectorEnv
from fastrl.parallel._conventions import as_autoreset_mode, autoreset_mode_of
from fastrl.parallel._sizing import workers_that_pay
from fastrl.parallel._workers.group import MAX_ENVS

_CLASSIC: dict[object, type[_classic.ClassicVectorEnv]] = {
    f"gymnasium.envs.classic_control.{entry_point}": kind
    for entry_point, kind in {
        "acrobot:AcrobotEnv": _classic.AcrobotVectorEnv,
        "cartpole:CartPoleEnv": CartPoleVectorEnv,
        "continuous_mountain_car:Continuous_MountainCarEnv": _classic.ContinuousMountainCarVectorEnv,
        "mountain_car:MountainCarEnv": _classic.MountainCarVectorEnv,
        "pendulum:PendulumEnv": _classic.PendulumVectorEnv,
    }.items()
}
_VECTOR_OPTIONS = ("autoreset_mode", "backend", "copy")
_WORKER_OPTIONS = ("backend", "max_episode_steps", "render_mode")  # which our other compiled ids lack
_ENV_BYTES = 4000  # about the least that a Python environment takes

Wrapper = Callable[[gymnasium.Env[Any, Any]], gymnasium.Env[Any, Any]]


def make_vec(
    env_id: str, num_envs: int, *, workers: int | None = None, **kwargs: Any
) -> VectorEnv[Any, Any, Any]:
    """Many of a Gymnasium environment: compiled where there is such a version, else in workers if they pay.

    In any case, the results are those of Gymnasium's `SyncVectorEnv`. An id that has only a
    `vector_entry_point` is made by that, with all of `kwargs`.

    Args:
        env_id: As for `gymnasium.make`.
        num_envs: How many environments; at most 65,536 unless they are compiled.
        workers: How many workers, unless the environment is compiled. Without this or a `backend`, the steps
            of one more environment are timed, and quick ones stay in this process.
        **kwargs: `autoreset_mode`, `backend` and `copy` are as for `WorkerVectorEnv`, and the rest go to
            `gymnasium.make`. With a `backend` or a `render_mode`, no compiled version is used.

    Example:
        >>> envs = make_vec("CartPole-v1", 64)
        >>> envs.reset(seed=0)[0].shape
        (64, 4)
    """
    if not isinstance(env_id, str):
        raise TypeError(f'env_id must be a name such as "CartPole-v1", got {describe(env_id)}.')
    return _make(env_id, as_int("num_envs", num_envs, 1), workers, kwargs, (), single=False)


def make_envs(
    env_id: str, count: int, kwargs: Mapping[str, Any], wrappers: Sequence[Wrapper] = ()
) -> gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]:
    """`make_vec` with `wrappers` around each environment, the first innermost.

    One is a plain environment unless it is compiled or exists only as a vector, and has no reset steps.
    """
    kwargs = dict(kwargs)
    return _make(env_id, count, kwargs.pop("workers", None), kwargs, wrappers, single=count == 1)


def without_vector_options(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in kwargs.items() if name not in (*_VECTOR_OPTIONS, "workers")}


def _make(
    env_id: str,
    num_envs: int,
    workers: int | None,
    kwargs: dict[str, Any],
    wrappers: Sequence[Wrapper],
    *,
    single: bool,
) -> Any:
    if workers is not None:
        as_int("workers", workers, 1)
    if kwargs.get("max_episode_steps") is not None:
        as_int("max_episode_steps", kwargs["max_episode_steps"], -1)
    spec = _find_spec(env_id)
    if spec.entry_point is None and wrappers:
        raise ValueError(f"wrappers need an entry_point, but {spec.id} has only a vector_entry_point.")
    if single and spec.entry_point is not None:
        kwargs = {"autoreset_mode": AutoresetMode.SAME_STEP, **kwargs}
    if not wrappers and (compiled := _compiled(spec, kwargs)) is not None:
        return compiled(num_envs)
    if spec.entry_point is None:
        return _from_vector_entry_point(spec, num_envs, kwargs)
    if single:
        return _wrapped(spec, without_vector_options(kwargs), wrappers)
    check_fits(f"num_envs={num_envs}", num_envs * _ENV_BYTES)
    if num_envs > MAX_ENVS:
        raise ValueError(f"num_envs must be at most {MAX_ENVS:,} for a Python environment, got {num_envs:,}.")
    options = {name: kwargs.pop(name) for name in _VECTOR_OPTIONS if name in kwargs}
    # A worker imports the module of "module:Name-v0" too, for whatever else that sets up.
    factory = partial(_wrapped, env_id if ":" in env_id else spec, kwargs, wrappers)
    if options.get("backend") is None:
        options["backend"] = "process"
        if workers is None and {**spec.kwargs, **kwargs}.get("render_mode") != "human":  # a window each
            workers = _workers_for(env_id, spec, kwargs, num_envs) or None
            options["backend"] = "process" if workers else "sync"
    envs = WorkerVectorEnv([factory] * num_envs, workers=workers, **options)
    envs.spec = spec
    return envs


def _workers_for(env_id: str, spec: EnvSpec, kwargs: Mapping[str, Any], num_envs: int) -> int:
    """The environment that is timed has none of the spec's wrappers, which might record it."""
    plain = (
        env_id if ":" in env_id and not spec.additional_wrappers else replace(spec, additional_wrappers=())
    )
    harmless = isinstance(spec.entry_point, str) and spec.entry_point.startswith("gymnasium.envs.")
    return workers_that_pay(partial(gymnasium.make, plain, **kwargs), num_envs, harmless=harmless)


def _wrapped(
    name: str | EnvSpec, kwargs: Mapping[str, Any], wrappers: Sequence[Wrapper]
) -> gymnasium.Env[Any, Any]:
    env = gymnasium.make(name, **kwargs)
    with ExitStack() as unless_wrapped:
        unless_wrapped.callback(env.close)
        for wrapper in wrappers:
            if not isinstance(env := wrapper(env), gymnasium.Env):
                raise TypeError(f"Each of wrappers must return a gymnasium.Env, got {describe(env)}.")
        unless_wrapped.pop_all()
    return env


def _find_spec(env_id: str) -> EnvSpec:
    """Unlike `gymnasium.spec`, this also takes "module:Name-v0", and a name without a version."""
    module, _, full_name = env_id.rpartition(":")
    if module:
        import_module(module)
    if full_name.startswith("fastrl/"):
        import_module(
            "fastrl.levels" if full_name.startswith("fastrl/Levels") else "fastrl.optical"
        )  # for its id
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


def _compiled(spec: EnvSpec, kwargs: Mapping[str, Any]) -> Callable[[int], VectorEnv[Any, Any, Any]] | None:
    """What makes a number of these environments in compiled code, if they can be with these arguments."""
    given = {name: value for name, value in {**spec.kwargs, **kwargs}.items() if value is not None}
    options = {"max_episode_steps": spec.max_episode_steps, **given}
    as_bool("copy", options.pop("copy", True))  # the results are new arrays in any case
    options.pop("disable_env_checker", None)
    if spec.additional_wrappers or given.keys() & {"backend", "render_mode"}:
        return None
    kind: Any
    if spec.entry_point == _registration.ENTRY_POINT:
        kind = NumbaVectorEnv
    elif spec.namespace == "fastrl" and spec.vector_entry_point and "max_episode_steps" not in given:
        own = {name: value for name, value in kwargs.items() if name not in (*_WORKER_OPTIONS, "copy")}
        own.pop("disable_env_checker", None)
        return lambda num_envs: gymnasium.make_vec(spec, num_envs, "vector_entry_point", **own)
    else:
        kind = _CLASSIC.get(spec.entry_point) if isinstance(spec.entry_point, str) else None
        ours = {*_VECTOR_OPTIONS, *_WORKER_OPTIONS, "disable_env_checker"}
        if kind is None or {*spec.kwargs, *kwargs} - ours - set(kind.arguments):
            return None
    if options["max_episode_steps"] == -1:  # Gymnasium's way to ask for no limit
        options["max_episode_steps"] = None

    def make(num_envs: int) -> VectorEnv[Any, Any, Any]:
        envs: VectorEnv[Any, Any, Any] = kind(num_envs=num_envs, **options)
        own = {
            name: value for name, value in options.items() if name not in (*_VECTOR_OPTIONS, *_WORKER_OPTIONS)
        }
        envs.spec = replace(spec, max_episode_steps=options["max_episode_steps"], kwargs=own)
        return envs

    return make
