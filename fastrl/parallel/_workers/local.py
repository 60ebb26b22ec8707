"""A group of environments that has no worker: its one shard is in the caller's thread."""

import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from fastrl.parallel._workers.errors import EnvError, WorkerError, summarise
from fastrl.parallel._workers.group import as_factories
from fastrl.parallel._workers.pickling import loads
from fastrl.parallel._workers.shard import Shard
from fastrl.parallel._workers.worker import deadline_after


class LocalGroup:
    """Acts as an `EnvGroup` does. A call runs when it is sent, so no timeout can end it."""

    def __init__(
        self, name: str, factories: Iterable[Callable[[], Any]], shard: Callable[..., Shard]
    ) -> None:
        factories = as_factories(name, factories)
        self.size, self.slices = len(factories), [slice(0, len(factories))]
        self.pending = self.closed = False
        self._result: Any = None
        try:
            self._shard = shard(factories, 0)
        except EnvError as error:
            _raise(error)
        self._finalizer = weakref.finalize(self, _finalize, self._shard, os.getpid())

    def call(
        self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]] | None = None
    ) -> list[Any]:
        self.send([("call", function, arguments or [()] * self.size)])
        return list(map(loads, self.wait()[0]))

    def send(self, calls: Sequence[tuple[Any, ...]]) -> None:
        self.check_idle()
        try:
            self._result = self._shard(*calls[0])
        except EnvError as error:
            if not isinstance(error.__cause__, Exception):
                _raise(error)
            self._result = error
        self.pending = True

    def wait(self, timeout: float | None = None) -> list[Any]:
        if self.closed or not self.pending:
            self.check_idle()
            raise RuntimeError("No step is pending: call step_async before step_wait.")
        deadline_after(timeout)  # checks it
        self.pending, result, self._result = False, self._result, None
        if type(result) is EnvError:
            _raise(result)
        return [result]

    def drain(self) -> None:
        self.pending = False
        self.check_idle()

    def check_idle(self) -> None:
        if self.closed:
            raise RuntimeError("The environments are closed.")
        if self.pending:
            raise RuntimeError("A step is already pending: call step_wait first.")

    def close(self, timeout: float | None = None) -> None:
        deadline_after(timeout)
        self.closed = True
        if self._finalizer.detach():
            try:
                self._shard.close()
            except EnvError as error:
                _raise(error, "Closing environment")


def _finalize(shard: Shard, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's environments open
        with suppress(EnvError):
            shard.close()


def _raise(error: EnvError, source: str = "Environment") -> NoReturn:
    """Ctrl-C and signals reach this process's environments too, and are no fault of theirs."""
    cause = error.__cause__ or error
    if not isinstance(cause, Exception):
        raise cause from None
    raise WorkerError(f"{source} {error.index} raised {summarise(cause)}") from cause
