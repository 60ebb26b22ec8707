"""Workers in processes, threads or Ray actors, and the pool and vector environment built on them.

Every worker imports this package, so its names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastrl.parallel._pool import WorkerPool
    from fastrl.parallel._vector_env import WorkerVectorEnv
    from fastrl.parallel._workers.errors import WorkerDiedError, WorkerError

__all__ = ["WorkerDiedError", "WorkerError", "WorkerPool", "WorkerVectorEnv"]
_HOMES = {
    "WorkerDiedError": "_workers.errors",
    "WorkerError": "_workers.errors",
    "WorkerPool": "_pool",
    "WorkerVectorEnv": "_vector_env",
}


def _load(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # a type checker would take it to provide any name
    __getattr__ = _load
