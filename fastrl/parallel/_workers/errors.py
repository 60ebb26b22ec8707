"""What goes wrong in a worker, in the form in which it reaches the caller."""

import traceback
from contextlib import suppress
from typing import NamedTuple

from fastrl.parallel._workers.pickling import dumps, loads


class WorkerError(RuntimeError):
    """Work failed in a worker."""


class WorkerDiedError(WorkerError):
    """A worker ended unasked. The message names the signal or the exit status."""


class RemoteTraceback(Exception):
    """Shows, as the cause of an error, where in a worker it was raised."""


class MemberError(Exception):
    """Raised in a worker, from an error, to say which member of a group it came from."""

    def __init__(self, index: int) -> None:
        self.index = index


class Failure(NamedTuple):
    """An exception on its way out of a worker. The text arrives even where the object cannot."""

    summary: str
    trace: str
    pickled: bytes | None
    member: int | None

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        member = pickled = None
        if isinstance(error, MemberError) and error.__cause__ is not None:
            member, error = error.index, error.__cause__
        if isinstance(error, Exception):  # a worker's SystemExit is no reason for the caller to exit
            with suppress(Exception):
                pickled = dumps(error)
        summary = "".join(traceback.format_exception_only(error)).strip()
        return cls(summary, "".join(traceback.format_exception(error)).rstrip(), pickled, member)

    def original(self) -> Exception | None:
        with suppress(Exception):
            if self.pickled and isinstance(error := loads(self.pickled), Exception):
                return error
        return None

    def rebuilt(self, who: str) -> Exception:
        """The error in its own type if possible, with the worker's traceback as its cause."""
        error = self.original()
        if error is None:
            error = WorkerError(f"{who} raised {self.summary}")
        error.__cause__ = RemoteTraceback(f"{who} failed in a worker:\n{self.trace}")
        return error

    def wrapped(self, who: str) -> WorkerError:
        """A `WorkerError` whose message says everything, with the error itself as its cause."""
        error = WorkerError(f"{who} raised {self.summary}\n\nIn the worker:\n{self.trace}")
        error.__cause__ = self.original()
        return error
