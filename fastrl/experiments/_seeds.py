"""`train_seeds`: one run for each seed, on a pool of workers."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from fastrl._core.checks import as_bool, as_int, describe, is_iterable
from fastrl._core.cores import usable_cores
from fastrl._util.files import StrPath, as_path
from fastrl.agents import Policy
from fastrl.agents._run.lock import locked
from fastrl.agents._run.settings import Settings
from fastrl.agents._run.signals import deferring_signals
from fastrl.agents._run.tuned import Spaces
from fastrl.agents._run.unrecorded import unrecorded
from fastrl.experiments._config import MAX_SEEDS, as_seeds
from fastrl.experiments._seed_folder import SeedsFolder
from fastrl.experiments._seed_runs import SeedResults, SeedRuns
from fastrl.parallel._workers.backends import as_backend
from fastrl.parallel._workers.pickling import dumps_argument

if TYPE_CHECKING:
    from torch import nn

    from fastrl.agents._envs.view import AnyEnv
    from fastrl.envs._make import Wrapper


def train_seeds(
    env: str | AnyEnv,
    settings: Settings,
    seeds: int | Iterable[int],
    *,
    workers: int | None = None,
    backend: str = "process",
    out: StrPath | None = None,
    resume: bool = False,
    on_progress: Callable[[dict[str, int]], object] | None = None,
    network: nn.Module | None = None,
    start_from: Policy | nn.Module | None = None,
    eval_env: str | AnyEnv | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[str | Wrapper] = (),
) -> SeedResults:
    """`train` once for each seed. The results do not depend on the workers.

    A seed that fails gives a warning and an entry in `failures`, while the others finish. The arguments that
    are not described here are those of `train`. Each seed gets its own copy of them, so yours stay untouched.

    Args:
        seeds: A list, or how many to take from `settings.seed` up.
        workers: How many seeds train at a time; by default one for each core of this machine.
        backend: "process", "thread" or "ray", as for `WorkerPool`.
        out: A folder, which gets a run's folder `seed-N` for each seed. All workers must be able to see it.
        resume: Complete the seeds in `out` that have not finished. There may be new seeds, and more `steps`.
        on_progress: Called up to five times a second with the `steps` of all runs, and with how many have
            `finished` and `failed`. Without `out`, only finished runs count in `steps`.

    Raises:
        Interrupted: After Ctrl-C, SIGTERM or SIGHUP, once the runs under way are saved. Its `result` has the
            seeds that had finished.

    Example:
        >>> from fastrl.agents import PPOSettings
        >>> runs = train_seeds("CartPole-v1", PPOSettings(steps=256, evaluations=0), 3, workers=1)
        >>> runs.seeds, runs.ci95[0] <= runs.iqm <= runs.ci95[1]
        ([0, 1, 2], True)
    """
    if not isinstance(settings, Settings):
        raise TypeError(f"settings must be an algorithm's, such as PPOSettings, got {describe(settings)}.")
    if not is_iterable(seeds):
        seeds = range(settings.seed, settings.seed + as_int("seeds", seeds, 1, MAX_SEEDS))
    runs = SeedRuns(
        as_seeds(seeds), None if out is None else as_path("out", out), settings.steps, on_progress
    )
    workers = usable_cores() if workers is None else as_int("workers", workers, 1)
    if as_backend(backend) == "thread" and network is not None:
        raise ValueError("backend must not be 'thread' beside network: threads share torch's random numbers.")
    if as_bool("resume", resume) and out is None:
        raise ValueError("resume needs out to be the folder of the seeds, got None.")
    objects = {"network": network, "start_from": start_from, "eval_env": eval_env}
    about = _about(env, env_kwargs, wrappers, objects)
    arguments = {"env": env, "env_kwargs": env_kwargs, "wrappers": wrappers, **objects}
    for name, value in arguments.items():
        dumps_argument(name, value)

    with ExitStack() as stack:
        folder = None
        if runs.out is not None:
            stack.enter_context(locked(runs.out))
            folder = SeedsFolder(runs.out, runs.seeds, settings.algorithm, resume)
        saved = folder.saved.settings if folder and folder.saved else {}
        num_envs = (
            settings._tuned(env, saved).num_envs if isinstance(env, str) else getattr(env, "num_envs", 1)
        )
        if settings._pending():
            spaces = _spaces(env, about["env_kwargs"], wrappers)
            settings = settings._tuned(about["env"], saved, spaces, num_envs)
        settings, runs.steps = settings._adapted(num_envs, saved), settings.steps
        stack.enter_context(deferring_signals(runs))
        if folder is not None:
            folder.start(settings, about)
        try:
            tasks = runs.missing(folder, network)
            if tasks:
                pickled = dumps_argument("settings", arguments | {"settings": settings})
                runs.train(tasks, pickled, min(workers, len(tasks)), backend)
        except KeyboardInterrupt:  # a second Ctrl-C
            runs.interrupted = runs.interrupted or signal.SIGINT
        except Exception:
            if folder is not None and not runs.started:
                folder.undo_start()
            raise
    return runs.outcome()


def _about(env: Any, env_kwargs: object, wrappers: object, objects: dict[str, Any]) -> dict[str, Any]:
    """What settings.json says of the task. An id without wrappers leaves Gymnasium to the workers."""
    if env_kwargs is not None and not isinstance(env_kwargs, Mapping):
        raise TypeError(f"env_kwargs must be a dictionary, got {describe(env_kwargs)}.")
    name, kwargs = env, dict(env_kwargs or {})
    names: list[str] = []
    if not (isinstance(env, str) and isinstance(wrappers, list | tuple) and not wrappers):
        from fastrl.agents._envs.view import Envs, env_name
        from fastrl.agents._envs.wrappers import resolve_wrappers

        name = env if isinstance(env, str) else env_name(Envs("env", env).env)
        _, names = resolve_wrappers(wrappers)
    return {"env": name, "env_kwargs": kwargs, "wrappers": names} | unrecorded(env, kwargs, **objects)


def _spaces(env: str | AnyEnv, kwargs: Mapping[str, Any], wrappers: Sequence[str | Wrapper]) -> Spaces:
    from fastrl.agents._envs.opening import make_from_id
    from fastrl.agents._envs.view import Envs
    from fastrl.agents._envs.wrappers import resolve_wrappers

    with ExitStack() as stack:
        if isinstance(env, str):
            env = stack.enter_context(closing(make_from_id(env, 1, kwargs, resolve_wrappers(wrappers)[0])))
        envs = Envs("env", env)
    return envs.encoder, envs.decoder
