"""`train_seeds`: one run for each seed, on a pool of workers."""

from __future__ import annotations

import math
import signal
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastrl._core.checks import as_bool, as_int, describe, is_iterable
from fastrl._core.cores import usable_cores
from fastrl._util.files import StrPath, as_path
from fastrl._util.statistics import bootstrap_interval, interquartile_mean
from fastrl.agents import Policy, Result
from fastrl.agents._result import interruption
from fastrl.agents._run.folder import last_logged
from fastrl.agents._run.lock import locked
from fastrl.agents._run.run import failed_in_a_run
from fastrl.agents._run.settings import Settings
from fastrl.agents._run.signals import deferring_signals
from fastrl.agents._run.tuned import Spaces
from fastrl.agents._run.unrecorded import unrecorded
from fastrl.experiments._config import MAX_SEEDS, as_seeds
from fastrl.experiments._seed_folder import SeedsFolder, seed_folder
from fastrl.experiments._seed_worker import SeedWorker
from fastrl.parallel import WorkerError, WorkerPool
from fastrl.parallel._workers.backends import as_backend
from fastrl.parallel._workers.errors import summarise
from fastrl.parallel._workers.pickling import dumps_argument

if TYPE_CHECKING:
    from torch import nn

    from fastrl.agents._envs.view import AnyEnv
    from fastrl.envs._make import Wrapper

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class SeedResults:
    """The outcome of `train_seeds`.

    Attributes:
        iqm: The interquartile mean of the results' `eval_return`; NaN if there is none.
        ci95: The low and the high end of its 95% bootstrap interval.
        seeds: Those whose runs finished, in the order in which they were given.
        results: One for each of those.
        failures: The error of each seed that failed.
        out: The folder that holds a folder for each seed, if there is one.
    """

    iqm: float
    ci95: tuple[float, float]
    seeds: list[int]
    results: list[Result] = field(repr=False)
    failures: dict[int, BaseException]
    out: Path | None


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
    runs = _Runs(as_seeds(seeds), None if out is None else as_path("out", out), settings.steps, on_progress)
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


class _Runs:
    """What has become of each seed.

    Attributes:
        interrupted: The signal that asked them to stop, or 0.
        started: False while all that is known of the workers is that they refused the arguments.
    """

    def __init__(self, seeds: list[int], out: Path | None, steps: int, on_progress: Any) -> None:
        if on_progress is not None and not callable(on_progress):
            raise TypeError(f"on_progress must be a function, got {describe(on_progress)}.")
        self.seeds, self.out, self.steps, self._on_progress = seeds, out, steps, on_progress
        self.interrupted, self.started = 0, False
        self._results: dict[int, Result] = {}
        self._failures: dict[int, BaseException] = {}
        self._warnings: dict[str, None] = {}

    def missing(self, folder: SeedsFolder | None, network: nn.Module | None) -> dict[int, bool]:
        """Takes the results that the folder has. Returns the other seeds, each with whether it resumes."""
        if folder is None or folder.saved is None:
            return dict.fromkeys(self.seeds, False)
        for seed in self.seeds:
            try:
                if (result := folder.finished(seed, self.steps, network)) is not None:
                    self._results[seed] = result
            except (OSError, ValueError) as error:
                self._failures[seed] = error
        known = self._results.keys() | self._failures
        return {seed: folder.resumes(seed) for seed in self.seeds if seed not in known}

    def train(self, tasks: dict[int, bool], arguments: bytes, workers: int, backend: str) -> None:
        with ExitStack() as stack:
            place = (
                self.out.resolve() if self.out else Path(stack.enter_context(tempfile.TemporaryDirectory()))
            )
            (go := place / ".running").touch()
            stack.callback(go.unlink, missing_ok=True)
            worker = partial(SeedWorker, arguments, go, backend != "thread")
            pool = stack.enter_context(WorkerPool(worker, workers, queue_size=len(tasks), backend=backend))
            pending = {
                pool.submit(seed, self.out and seed_folder(place, seed), resume): seed
                for seed, resume in tasks.items()
            }
            try:
                while pending and not self.interrupted:
                    self._collect(pending)
                    self._report(pending)
            finally:
                for future in pending:
                    future.cancel()
                go.unlink(missing_ok=True)
                if pending and self.out is None:  # there is nothing to save
                    pool.close(0)
            while pending:
                self._collect(pending)
        if not (self.started or self._results or self.interrupted):
            raise self._failures[next(iter(tasks))]

    def outcome(self) -> SeedResults:
        seeds = [seed for seed in self.seeds if seed in self._results]
        failures = {seed: self._failures[seed] for seed in self.seeds if seed in self._failures}
        results = [self._results[seed] for seed in seeds]
        iqm, (low, high) = math.nan, (math.nan, math.nan)
        if returns := [result.eval_return for result in results]:
            iqm, (low, high) = float(interquartile_mean(returns)), bootstrap_interval(returns).tolist()
        for message in [*self._warnings, *(f"Seed {s} failed: {summarise(e)}" for s, e in failures.items())]:
            warnings.warn(message, stacklevel=3)
        outcome = SeedResults(iqm, (low, high), seeds, results, failures, self.out)
        if self.interrupted:
            raise interruption(outcome, self.interrupted)
        return outcome

    def _collect(self, pending: dict[Future[Any], int]) -> None:
        for future in wait(pending, _POLL_SECONDS, FIRST_COMPLETED).done:
            seed = pending.pop(future)
            if future.cancelled():
                continue
            if (error := future.exception()) is None:
                result, messages = future.result()
                self._results[seed] = replace(result, out=self.out and seed_folder(self.out, seed))
                self._warnings |= dict.fromkeys(messages)
            elif not self.interrupted:  # then it may be what the signal did, and resuming tries again
                self._failures[seed] = error
            self.started |= (
                error is None or failed_in_a_run(error) or isinstance(error, WorkerError | InterruptedError)
            )

    def _report(self, pending: dict[Future[Any], int]) -> None:
        steps = self.steps * len(self._results)
        for future, seed in pending.items():
            if self.out is not None and future.running():
                steps += min(last_logged(seed_folder(self.out, seed)), self.steps)
        if self._on_progress is not None and (steps or self.started):
            self.started = True
            self._on_progress({"steps": steps, "finished": len(self._results), "failed": len(self._failures)})
