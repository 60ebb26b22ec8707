"""`SimulationPool`: levels evaluated in the background, behind the interface of NCERL's pool."""

import math
import threading
import warnings
from concurrent import futures
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any

from fastrl import parallel
from fastrl._core.checks import as_bool, as_choice, as_int, describe, is_iterable
from fastrl.levels._evaluation import Preset, as_terms, evaluate
from fastrl.levels._game import BUDGET, Simulator, as_simulator, is_playable, play
from fastrl.levels._level import Level, as_level, as_levels
from fastrl.levels._metrics import References, dtw, hamming
from fastrl.levels._terms import Term
from fastrl.levels._tiles import FOOTING
from fastrl.parallel._workers.backends import MAX_WORKERS

_COMMANDS = ("evaluate", "check_playable", "mnd_item", "mpd")
_RESOURCES = ("refs", "test", "simulator", "backend", "timeout")


class _Commands:
    """What a worker does. Each command is the method of its name."""

    def __init__(self, terms: tuple[Term, ...], refs: list[Level], simulator: Simulator) -> None:
        self._terms, self._refs, self._simulator = terms, refs, simulator

    def __call__(self, command: str, args: Any) -> Any:
        return getattr(self, command)(args)

    def evaluate(self, args: Any) -> tuple[Any, dict[str, list[float]]]:
        tid, level = _pair("evaluate's argument", "(tid, level)", args)
        return tid, evaluate(
            as_level(f"level {describe(tid)}", level), self._terms, simulator=self._simulator
        )

    def check_playable(self, args: Any) -> tuple[bool, Any]:
        level, item = _pair("check_playable's argument", "(level, item)", args)
        level = as_level(f"level {describe(item)}", level)
        has_footing = any(tile in FOOTING for tile in level.tiles[:, 0].tolist())
        return has_footing and is_playable(level, simulator=self._simulator), item

    def mnd_item(self, level: Any) -> tuple[float, float]:
        levels = [as_level("level", level)]
        by_hamming, by_dtw = (refs.nearest(levels, True, 1).item() for refs in self._references)
        return int(by_hamming) if math.isfinite(by_hamming) else by_hamming, by_dtw

    def mpd(self, pairs: Any) -> tuple[list[int], list[float]]:
        if isinstance(pairs, str) or not is_iterable(pairs):
            raise TypeError(f"mpd's argument must be a list of pairs of levels, got {describe(pairs)}.")
        hammings, dtws = [], []
        for index, pair in enumerate(pairs):
            a, b = as_levels(f"pairs[{index}]", _pair(f"pairs[{index}]", "two levels", pair))
            hammings.append(hamming(a, b))
            dtws.append(dtw(a, b))
        return hammings, dtws

    @cached_property
    def _references(self) -> list[References]:
        return [References(self._refs, metric) for metric in ("hamming", "dtw")]


def _pair(name: str, form: str, value: Any) -> tuple[Any, Any]:
    if not (isinstance(value, tuple | list) and len(value) == 2):
        raise TypeError(f"{name} must be {form}, got {describe(value)}.")
    return value[0], value[1]


class SimulationPool:
    """Workers that evaluate and compare levels while the caller goes on.

    The commands of `put`, their arguments and their results are:

    - "evaluate", (tid, level): (tid, rewards), as from `evaluate`.
    - "check_playable", (level, item): (playable, item). Unlike `is_playable`, and as in NCERL, a level with
      nothing to stand on in its first column is not playable.
    - "mnd_item", level: the least Hamming and DTW distances to `refs` that are not 0, or else infinity.
    - "mpd", a list of pairs of levels: (their Hamming distances, their DTW distances).

    Args:
        poolsize: How many workers to start.
        queuesize: How many tasks may wait before `put` waits too; `poolsize` by default.
        rfunc_name: A preset's name, or a list of terms.
        verbose: Print the pool's load on each `get`.
        **resources: `refs`, the levels for "mnd_item"; `test`, to give the player 1.5 times its budget;
            `simulator`, to replace the player; and `backend` and `timeout`, as for `WorkerPool`.

    Attributes:
        np: The number of workers.
        nq: The size of the queue.
        histlen: How many earlier segments the rewards depend on.
    """

    def __init__(
        self,
        poolsize: int,
        queuesize: int | None = None,
        rfunc_name: Preset = "default",
        verbose: bool = True,
        **resources: Any,
    ) -> None:
        self.np = as_int("poolsize", poolsize, 1, MAX_WORKERS)
        self.nq = self.np if queuesize is None else as_int("queuesize", queuesize)
        self.verbose = as_bool("verbose", verbose)
        terms = as_terms("rfunc_name", rfunc_name)
        self.histlen = self.get_histlen(terms)
        for name in resources:
            if name not in _RESOURCES:
                warnings.warn(
                    f"{name!r} is ignored; the resources are {', '.join(_RESOURCES)}.", stacklevel=2
                )
        simulator = resources.get("simulator")
        if as_bool("test", resources.get("test", False)) and simulator is None:
            simulator = partial(play, budget=BUDGET * 3 // 2)
        commands = partial(
            _Commands, terms, as_levels("refs", resources.get("refs", ())), as_simulator(simulator)
        )
        options = {name: resources[name] for name in ("backend", "timeout") if name in resources}
        self._pool = parallel.WorkerPool(commands, self.np, queue_size=self.nq, **options)
        self._lock = threading.Lock()
        self._count = 0
        self._unfinished: dict[int, Future[Any]] = {}  # by the order of submission
        self._results: dict[int, Any] = {}
        self._errors: dict[int, BaseException] = {}

    @staticmethod
    def get_histlen(rfunc_name: Preset) -> int:
        """How many earlier segments a preset's rewards depend on."""
        return max(term.history for term in as_terms("rfunc_name", rfunc_name))

    def put(self, cmd: str, args: Any) -> Future[Any]:
        """Submit a task, waiting while the queue is full. Its result goes to the future and to `get`."""
        future = self._pool.submit(as_choice("cmd", cmd, _COMMANDS), args)
        with self._lock:
            self._unfinished[self._count] = future
            self._count += 1
        return future

    def get(self, wait: bool = False) -> list[Any]:
        """Take the results that are ready, or with `wait` all of them, in the order of submission.

        If a task failed, its error is raised instead, once; the results stay for the next call.
        """
        if as_bool("wait", wait):
            with self._lock:
                unfinished = list(self._unfinished.values())
            futures.wait(unfinished)
        self.refresh()
        if self.verbose:
            running, queued = self.get_occupied()
            print(f"Workers: {running}/{self.np}, Queue: {queued}/{self.nq}, Buffer: {len(self._results)}")
        with self._lock:
            if self._errors:
                raise self._errors.pop(min(self._errors))
            return [self._results.pop(number) for number in sorted(self._results)]

    def refresh(self) -> None:
        """Move finished tasks to `res_buffer`. The workers go on whether or not this is called."""
        with self._lock:
            for number in [number for number, future in self._unfinished.items() if future.done()]:
                future = self._unfinished.pop(number)
                if future.cancelled():
                    continue
                if (error := future.exception()) is None:
                    self._results[number] = future.result()
                else:
                    self._errors[number] = error

    def blocking(self) -> bool:
        """Whether `put` would have to wait."""
        self.refresh()
        running, queued = self.get_occupied()
        return running + queued >= self.np + self.nq

    def get_occupied(self) -> tuple[int, int]:
        """How many workers are busy, and how many tasks wait in the queue."""
        return self._pool.occupancy()

    @property
    def ready(self) -> list[bool]:
        """True once for each idle worker, and False once for each busy one."""
        running, _ = self.get_occupied()
        return [worker >= running for worker in range(self.np)]

    @property
    def res_buffer(self) -> list[Any]:
        """A copy of the results that wait for `get`, as of the last `refresh`."""
        with self._lock:
            return [self._results[number] for number in sorted(self._results)]

    def close(self, timeout: float | None = None) -> list[Any]:
        """Finish the tasks, end the workers, and then `get`. Tasks left after `timeout` seconds fail."""
        self._pool.close(timeout)
        return self.get()

    def __enter__(self) -> "SimulationPool":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._pool.__exit__(kind, error, trace)


AsycSimltPool = SimulationPool
