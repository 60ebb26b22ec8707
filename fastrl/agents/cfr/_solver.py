"""Deep CFR's iterations, in a form that can be saved at any pause and goes on exactly as it would have."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, count

import numpy as np

from fastrl._core.checks import as_int
from fastrl._core.memory import check_fits
from fastrl.agents._nn.arrays import Array
from fastrl.agents._nn.mlp import MLPSpec
from fastrl.agents._run.checkpoint import State
from fastrl.agents.cfr import _networks
from fastrl.agents.cfr._memory import Memories, Rows, Store
from fastrl.agents.cfr._policy import AveragePolicy, stored_layers
from fastrl.agents.cfr._rules import Rules
from fastrl.agents.cfr._settings import CFRSettings
from fastrl.agents.cfr._traversal import Traversals


class Solver:
    """An iteration has two phases for each player, traversing and fitting, and one to fit the average.

    Each phase has a random stream of its own, so one that was given up can be done again. A fit changes
    nothing until it ends. Traversals store rows as they go, and when repeated skip those already stored.

    Attributes:
        store: The memories.
        networks: One for each memory.
        iterations: How many are complete.
        stats: What the phases have measured: each player's value and loss, then the average's loss.
    """

    def __init__(self, rules: Rules, settings: CFRSettings) -> None:
        self._rules = rules
        self._settings = settings
        widths, memories = (rules.width, *settings.hidden, rules.actions), rules.players + 1
        self._specs = [MLPSpec(f"{number}.", widths) for number in range(memories)]
        copies = memories + 8  # with those of a fit, and its moments
        weights = sum(map(math.prod, self._specs[0].shapes().values()))
        check_fits(f"hidden {settings.hidden}", 4 * copies * weights + 16 * 1024 * sum(widths))
        self.store = Store(
            Memories.within(settings.memory_mb, memories, rules.width, rules.actions, settings.seed)
        )
        rng = np.random.default_rng([settings.seed, 0, 1])
        self.networks = [_networks.initial_layers(spec, rng) for spec in self._specs]
        self.iterations = 0
        self.stats = np.zeros(2 * rules.players + 1)
        self._phase = 0

    @property
    def begun(self) -> int:
        """The number of iterations that have changed anything."""
        return self.iterations + bool(self._phase or self.store.deliveries)

    def policy(self) -> AveragePolicy:
        return AveragePolicy(self._rules, self.networks[-1])

    def iterate(self, pause: Callable[[], None]) -> None:
        """Do an iteration, or its rest. `pause` is called often, and may save the solver or raise."""
        while self._phase < len(self.stats):
            rng = np.random.default_rng([self._settings.seed, self.iterations + 1, self._phase])
            number, fits = divmod(self._phase, 2)
            work = self._fit if fits or number == self._rules.players else self._traverse
            self.stats[self._phase] = work(number, rng, pause)
            self._phase, self.store.deliveries = self._phase + 1, 0
        self.iterations, self._phase = self.iterations + 1, 0

    def state(self) -> State:
        state: State = {"iterations": self.iterations, "phase": self._phase, "figures": self.stats}
        for spec, layers in zip(self._specs, self.networks, strict=True):
            state |= zip(spec.shapes(), layers, strict=True)
        return state

    def restore(self, state: State) -> None:
        self.iterations = as_int("iterations", state["iterations"])
        self._phase = as_int("phase", state["phase"], 0, len(self.stats) - 1)
        self.stats[:] = state["figures"]
        self.networks = [stored_layers(spec, state) for spec in self._specs]

    def _traverse(self, player: int, rng: np.random.Generator, pause: Callable[[], None]) -> float:
        deliveries = count(1)

        def keep(memory: int, rows: Rows) -> None:
            if next(deliveries) > self.store.deliveries:
                self.store.buffer[memory].remember(rows, self.iterations + 1)
                self.store.deliveries += 1

        return Traversals(self._rules, player, self._strategy, keep, pause, rng).run(
            self._settings.traversals
        )

    def _strategy(self, player: int, inputs: Array) -> Array:
        return _networks.strategy(_networks.predict(self.networks[player], inputs), self._rules.legal(inputs))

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
        self.networks[number], loss = fit(layers, chain([first], batches), learning_rates)
        return loss
