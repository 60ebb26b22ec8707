"""Deep CFR's iterations, in a form that can be saved at any pause and goes on exactly as it would have."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, count

import numpy as np

from fastrl._core.checks import as_int
from fastrl._core.memory import check_fits
from fastrl.agents._checkpoint import State
from fastrl.agents._spaces import Array
from fastrl.agents.cfr import _networks
from fastrl.agents.cfr._layers import first_layers, from_named, named, shapes
from fastrl.agents.cfr._memory import Memories, Rows, Store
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
        figures: What the phases have measured: each player's value and loss, then the average's loss.
    """

    def __init__(self, rules: Rules, settings: CFRSettings) -> None:
        self._rules = rules
        self._settings = settings
        self._widths = (rules.width, *settings.hidden, rules.actions)
        memories = rules.players + 1
        weights = (memories + 8) * sum(
            map(math.prod, shapes(self._widths))
        )  # with a fit's copies and moments
        check_fits(f"hidden {settings.hidden}", 4 * weights + 16 * 1024 * sum(self._widths))
        self.store = Store(
            Memories.within(settings.memory_mb, memories, rules.width, rules.actions, settings.seed)
        )
        rng = np.random.default_rng([settings.seed, 0, 1])
        self.networks = [first_layers(self._widths, rng) for _ in range(memories)]
        self.iterations = 0
        self.figures = np.zeros(2 * rules.players + 1)
        self._phase = 0

    @property
    def begun(self) -> int:
        """The number of iterations that have changed anything."""
        return self.iterations + bool(self._phase or self.store.deliveries)

    def iterate(self, pause: Callable[[], None]) -> None:
        """Do an iteration, or its rest. `pause` is called often, and may save the solver or raise."""
        while self._phase < len(self.figures):
            rng = np.random.default_rng([self._settings.seed, self.iterations + 1, self._phase])
            number, fits = divmod(self._phase, 2)
            work = self._fit if fits or number == self._rules.players else self._traverse
            self.figures[self._phase] = work(number, rng, pause)
            self._phase, self.store.deliveries = self._phase + 1, 0
        self.iterations, self._phase = self.iterations + 1, 0

    def state(self) -> State:
        state: State = {
            "iterations": self.iterations,
            "phase": self._phase,
            "figures": self.figures,
        }
        for number, layers in enumerate(self.networks):
            state |= named(layers, f"{number}.")
        return state

    def restore(self, state: State) -> None:
        self.iterations = as_int("iterations", state["iterations"])
        self._phase = as_int("phase", state["phase"], 0, len(self.figures) - 1)
        self.figures[:] = state["figures"]
        self.networks = [
            from_named(state, self._widths, f"{number}.") for number in range(len(self.networks))
        ]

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
            layers = first_layers(self._widths, rng)

        def paced() -> Iterator[Rows]:
            for batch in self.store.buffer[number].batches(settings.batch_size, updates, rng):
                pause()
                yield batch

        batches = paced()
        if (first := next(batches, None)) is None:  # this player has not had a turn yet
            return math.nan
        layers = _networks.revived(layers, first.inputs, rng)
        rates = _networks.learning_rates(settings.learning_rate, updates)
        self.networks[number], loss = fit(layers, chain([first], batches), rates)
        return loss
