"""Errors of workers, and how an exception is sent from a worker to the caller."""

import traceback
from contextlib import suppress
from typing import NamedTuple

from fastrl.parallel._workers.pickling import dumps, loads


class WorkerError(RuntimeError):
    """Work failed in a worker."""


class WorkerDiedError(WorkerError):
    """A worker died unexpectedly. The message names the signal or the exit status."""


class RemoteTraceback(Exception):
    """Shows, as the cause of an error, where in a worker it was raised."""


class EnvError(Exception):
    """Raised in a worker, from an error, to say which environment of a group it came from."""

    def __init__(self, index: int) -> None:
        self.index = index


def summarise(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()


class Failure(NamedTuple):
    """A worker's exception, serialised. Its text arrives even if the object cannot be pickled."""

    summary: str
    trace: str
    pickled: bytes | None
    env_index: int | None

    @classmethod
    def from_exception(cls, error: BaseException) -> "Failure":
        env_index = pickled = None
        if isinstance(error, EnvError) and error.__cause__ is not None:
            env_index, error = error.index, error.__cause__
        if isinstance(error, Exception):  # a worker's SystemExit is no reason for the caller to exit
            with suppress(Exception):
                pickled = dumps(error)
        return cls(summarise(error), "".join(traceback.format_exception(error)).rstrip(), pickled, env_index)

    def original(self) -> Exception | None:
        with suppress(Exception):
            if self.pickled and isinstance(error := loads(self.pickled), Exception):
                return error
        return None

    def reraisable(self, source: str) -> Exception:
        """The error in its own type if possible, with the worker's traceback as its cause."""
        error = self.original()
        if error is None:
            error = WorkerError(f"{source} raised {self.summary}")
        error.__cause__ = RemoteTraceback(f"{source} failed in a worker:\n{self.trace}")
        return error

    def as_worker_error(self, source: str) -> WorkerError:
        """A `WorkerError` whose message says everything, with the error itself as its cause."""
        error = WorkerError(f"{source} raised {self.summary}\n\nIn the worker:\n{self.trace}")
        error.__cause__ = self.original()
        return error
