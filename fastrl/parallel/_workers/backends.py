"""The choice of backend: processes, threads or Ray actors."""

from collections.abc import Callable
from functools import partial

from fastrl._core.checks import as_choice, as_int
from fastrl._core.memory import check_fits
from fastrl.parallel._workers.pickling import dumps_argument
from fastrl.parallel._workers.process import ProcessWorker, import_paths
from fastrl.parallel._workers.ray import RayWorker, connect
from fastrl.parallel._workers.registry import registrations, with_registrations
from fastrl.parallel._workers.serve import Factory, Service
from fastrl.parallel._workers.thread import ThreadWorker
from fastrl.parallel._workers.worker import Worker

BACKENDS = ("process", "thread", "ray")
MAX_WORKERS = 4096
_INTERPRETER_BYTES = 10_000_000


def as_backend(backend: object) -> str:
    return as_choice("backend", backend, BACKENDS)


def check_workers(workers: object, backend: object) -> int:
    count = as_int("workers", workers, 1, MAX_WORKERS)
    if as_backend(backend) == "process":
        check_fits(f"workers={count}", count * _INTERPRETER_BYTES)
    return count


def launcher(
    backend: str, name: str, factory: Factory, descriptors: tuple[int, ...] = ()
) -> Callable[[], Worker]:
    """A function that starts one worker around `factory`, which errors call `name`.

    Worker processes inherit `descriptors`.
    """
    if backend == "thread":
        return lambda: ThreadWorker(b"start", Service(factory).respond)
    if Service.importing:
        raise RuntimeError(
            f"The module that defines {name} starts workers when it is imported, so each worker would start "
            "more. Start them in a function, or in the script that you run."
        )
    if specs := registrations():
        factory = partial(with_registrations, specs, factory)
    pickled = dumps_argument(name, factory)
    if backend == "ray":
        return partial(RayWorker, connect(), pickled, import_paths())
    return partial(ProcessWorker, pickled, import_paths(), descriptors)
