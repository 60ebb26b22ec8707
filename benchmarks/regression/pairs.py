"""A pair of processes, the base's and ours, that run each benchmark together."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from multiprocessing import Pipe

from benchmarks.regression.lockstep import Offer, Outcome, Sample

SAMPLE_SECONDS = 0.08
ROW_SECONDS = 0.5


class Side:
    """A pytest process in `folder`, which holds the benchmarks and one build of fastrl.

    Attributes:
        benchmarks: The ids of those that it collected.
        uncollected: The `Outcome` of each file that it could not import.
        outcome: That of the last benchmark, or None while it runs.
    """

    def __init__(self, folder, arguments):
        self._folder, self._arguments = folder, arguments
        self.outcome = None
        self._launch()

    def _launch(self):
        self._connection, theirs = Pipe()
        serve = "from benchmarks.regression.lockstep import main; main()"
        with theirs, open(self._folder / "pytest.log", "a") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-c", serve, str(theirs.fileno()), *self._arguments],
                cwd=self._folder, env=os.environ | {"PYTHONPATH": str(self._folder)},
                pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip

    def collect(self):
        try:
            self.benchmarks, self.uncollected = self._connection.recv()
        except EOFError:
            log = (self._folder / "pytest.log").read_text()
            sys.exit(f"{log}\npytest did not start on the side {self._folder.name!r}.")

    def start(self, benchmark):
        if self._process.returncode is not None:  # the last benchmark crashed it
            self._connection.close()
            self._launch()
            self.collect()
        file = benchmark.partition("::")[0]
        absent = self.uncollected.get(file, Outcome("failed", "It was not collected."))
        self.outcome = None if benchmark in self.benchmarks else absent
        self.send(benchmark)

    def send(self, message):
        if self.outcome is None:
            with suppress(ConnectionError):  # `receive` reports it
                self._connection.send(message)

    def receive(self):
        """The running benchmark's next offer or cost, or None once it has ended."""
        if self.outcome is None:
            try:
                message = self._connection.recv()
            except (EOFError, ConnectionError):
                message = Outcome("failed", f"The process ended with status {self._process.wait()}.")
            if not isinstance(message, Outcome):
                return message
            self.outcome = message
        return None

    def close(self):
        with self._connection, suppress(ConnectionError):
            self._connection.send(None)
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()


class Pair(ExitStack):
    """The two sides, as a context manager. They take turns to go first, starting with ours if `swapped`."""

    def __init__(self, base_folder, our_folder, arguments, *, swapped):
        super().__init__()
        self.base, self.ours = sides = [Side(folder, arguments) for folder in (base_folder, our_folder)]
        self._order = sides[::-1] if swapped else sides
        for side in sides:
            self.callback(side.close)
        for side in sides:
            side.collect()

    def run(self, benchmark):
        """The samples of our cost over the base's, for each row that both sides measured."""
        for side in self._order:
            side.start(benchmark)
        ratios = {}
        while offers := [offer for side in self._order if (offer := side.receive())]:
            if samples := self._measure(offers[0]):
                ratios[offers[0].name] = samples
            for side in self._order:
                side.send(None)
        return ratios

    def _measure(self, offer: Offer):
        """A side that is alone is sampled once too, so that its benchmark has a result to check."""
        ratios, deadline = [], time.perf_counter() + ROW_SECONDS * (3 if offer.exclusive else 1)
        while True:
            costs = self._sample(offer)
            if None in costs.values():
                return ratios
            ratios.append(costs[self.ours] / costs[self.base])
            if time.perf_counter() >= deadline:
                return ratios

    def _sample(self, offer: Offer):
        """Each side's cost.

        Calls on one thread share one core, so that the scheduler interleaves them every few milliseconds and
        whatever slows that core slows both. Work that needs the machine to itself takes turns.
        """
        self._order.reverse()
        shared_core = max(os.sched_getaffinity(0)) if offer.is_call and not offer.exclusive else None
        sample, costs = Sample(SAMPLE_SECONDS, shared_core), {}
        for group in [[side] for side in self._order] if offer.exclusive else [self._order]:
            for side in group:
                side.send(sample)
            costs |= {side: side.receive() for side in group}
        return costs
