"""Deep CFR's iterations, in a form that can be saved at any pause and goes on exactly as it would have."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain

import numpy as np

from fastrl._core.checks import as_int
from fastrl._core.cores import usable_cores
from fastrl._core.memory import check_fits
from fastrl._core.nn.team import SecondThread
from fastrl.agents._nn.mlp import MLPSpec
from fastrl.agents._run.checkpoint import State
from fastrl.agents.cfr import _networks
from fastrl.agents.cfr._memory import Memories, Rows, Store
from fastrl.agents.cfr._policy import AveragePolicy, stored_layers
from fastrl.agents.cfr._rules import Rules
from fastrl.agents.cfr._settings import CFRSettings
from fastrl.agents.cfr._shards import Shard
from fastrl.agents.cfr._workers import Workers

_EARLY = 10  # the earlier policy is that after the first of this many parts of a run


class Solver:
    """An iteration has two phases for each player, traversing and fitting, and one to fit the average.

    Each fit and each of the traversals' `shards` has a random stream of its own, so one that was given up can
    be done again. A fit changes nothing until it ends. A shard stores rows as it goes, and when repeated
    skips those already stored.

    Attributes:
        store: The memories.
        networks: One for each memory.
        iterations: How many are complete.
        earlier: The average policy's network after `earlier_iteration`, which is 0 until that is kept.
        stats: What the phases have measured: each player's value and loss, then the average's loss.
    """

    def __init__(self, rules: Rules, settings: CFRSettings, shards: int) -> None:
        self._rules = rules
        self._settings = settings
        self._shards = shards
        widths, memories = (rules.width, *settings.hidden, rules.actions), rules.players + 1
        self._specs = [MLPSpec(f"{number}.", widths) for number in range(memories)]
        self._earlier_spec = MLPSpec("earlier.", widths)
        copies = memories + 9  # with the earlier policy, those of a fit, and its moments
        weights = sum(map(math.prod, self._specs[0].shapes().values()))
        check_fits(f"hidden {settings.hidden}", 4 * copies * weights + 16 * 1024 * sum(widths))
        self.store = Store(
            Memories.within(settings.memory_mb, memories, rules.width, rules.actions, settings.seed)
        )
        rng = np.random.default_rng([settings.seed, 0, 1])
        self.networks = [_networks.initial_layers(spec, rng) for spec in self._specs]
        self.earlier = self.networks[-1]
        self.iterations = self.earlier_iteration = 0
        self.stats = np.zeros(2 * rules.players + 1)
        self._phase = 0

    @property
    def begun(self) -> int:
        """The number of iterations that have changed anything."""
        return self.iterations + bool(self._phase or self.store.shards or self.store.deliveries)

    def policy(self) -> AveragePolicy:
        return AveragePolicy(self._rules, self.networks[-1])

    def iterate(self, pause: Callable[[], None], workers: Workers | None) -> None:
        """Do an iteration, or its rest. `pause` is called often, and may save the solver or raise."""
        while self._phase < len(self.stats):
            seed = [self._settings.seed, self.iterations + 1, self._phase]
            number, fits = divmod(self._phase, 2)
            if fits or number == self._rules.players:
                self.stats[self._phase] = self._fit(number, np.random.default_rng(seed), pause)
            else:
                self._traverse(number, seed, pause, workers if self._shards > 1 else None)
            self._phase, self.store.shards = self._phase + 1, 0
        self.iterations, self._phase = self.iterations + 1, 0
        if not self.earlier_iteration and self.iterations * _EARLY >= self._settings.iterations:
            self.earlier, self.earlier_iteration = self.networks[-1], self.iterations

    def state(self) -> State:
        state: State = {"iterations": self.iterations, "phase": self._phase, "figures": self.stats}
        state["earlier_iteration"] = self.earlier_iteration
        for spec, layers in zip(self._specs, self.networks, strict=True):
            state |= zip(spec.shapes(), layers, strict=True)
        if self.earlier_iteration:
            state |= zip(self._earlier_spec.shapes(), self.earlier, strict=True)
        return state

    def restore(self, state: State) -> None:
        self.iterations = as_int("iterations", state["iterations"])
        self._phase = as_int("phase", state["phase"], 0, len(self.stats) - 1)
        self.stats[:] = state["figures"]
        self.networks = [stored_layers(spec, state) for spec in self._specs]
        self.earlier_iteration = as_int("earlier_iteration", state["earlier_iteration"], 0, self.iterations)
        if self.earlier_iteration:
            self.earlier = stored_layers(self._earlier_spec, state)

    def _traverse(
        self, player: int, seed: list[int], pause: Callable[[], None], workers: Workers | None
    ) -> None:
        store, total, parts = self.store, self._settings.traversals, self._shards
        shards = (
            Shard(player, self.networks[:-1], [*seed, i], total * i // parts, total * (i + 1) // parts, total)
            for i in range(store.shards, parts)
        )
        deliveries = 0

        def keep(memory: int, rows: Rows) -> None:
            nonlocal deliveries
            if (deliveries := deliveries + 1) > store.deliveries:
                store.buffer[memory].remember(rows, self.iterations + 1)
                store.deliveries += 1

        results: Iterator[tuple[float, list[tuple[int, Rows]]]]
        if workers:
            results = workers.map((shard.collect for shard in shards), pause)
        else:  # `keep` takes the rows as they come
            results = ((shard.run(self._rules, keep, pause), []) for shard in shards)
        for value, collected in results:
            for memory, rows in collected:
                keep(memory, rows)
            self.stats[self._phase] = value + (self.stats[self._phase] if store.shards else 0)
            store.shards += 1
            store.deliveries = deliveries = 0

    def _fit(self, number: int, rng: np.random.Generator, pause: Callable[[], None]) -> float:
        settings, layers = self._settings, self.networks[number]
        fit, updates = _networks.fit_regrets, settings.updates
        if number == self._rules.players:
            fit, updates = _networks.fit_strategies, settings.policy_updates
        elif not settings.warm_start:
            layers = _networks.initial_layers(self._specs[number], rng)

        def paced() -> Iterator[Rows]:
            for batch in self.store.buffer[number].batches(settings.batch_size, updates, rng):
                pause()
                yield batch

        batches = paced()
        if (first := next(batches, None)) is None:  # this player has not had a turn yet
            return math.nan
        layers = _networks.revived(layers, first.inputs, rng)
        learning_rates = _networks.learning_rates(settings.learning_rate, updates)
        second_thread = SecondThread() if settings.threads > 1 and usable_cores() > 1 else None
        with second_thread or nullcontext():
            self.networks[number], loss = fit(layers, chain([first], batches), learning_rates, second_thread)
        return loss
