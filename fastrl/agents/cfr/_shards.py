"""A player's traversals in parts, which are the same whether they run here or in any number of workers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrl.agents._nn.arrays import Array
from fastrl.agents._nn.mlp import Layers
from fastrl.agents.cfr import _networks
from fastrl.agents.cfr._memory import Rows
from fastrl.agents.cfr._rules import Rules
from fastrl.agents.cfr._traversal import Traversals
from fastrl.agents.cfr._tree import Size

_BATCHES = 16  # of histories in a shard
_LARGEST_RESULT = 1 << 28  # bytes


def shard_count(rules: Rules, size: Size, traversals: int) -> int:
    """More than one only where each is worth a worker's round trip, and its rows fit into one message."""
    if rules.hides_chance or 4 * rules.width * size.traversal > _LARGEST_RESULT:
        return 1
    return int(max(1, min(traversals, size.of_traversals(traversals) / (_BATCHES * rules.batch))))


class Shard(NamedTuple):
    """The traversals from `first` up to `end`, of `total`, against the players' regret networks."""

    traverser: int
    networks: list[Layers]
    seed: list[int]
    first: int
    end: int
    total: int

    def run(self, rules: Rules, keep: Callable[[int, Rows], None], pause: Callable[[], None]) -> float:
        """Returns its part of the traverser's mean payoff. See `Traversals`."""

        def strategy(player: int, inputs: Array) -> Array:
            return _networks.strategy(_networks.predict(self.networks[player], inputs), rules.legal(inputs))

        traversals = Traversals(
            rules, self.traverser, strategy, keep, pause, np.random.default_rng(self.seed)
        )
        count, span = self.end - self.first, (self.first / self.total, self.end / self.total)
        return traversals.run(count, span) * (count / self.total)

    def collect(self, rules: Rules) -> tuple[float, list[tuple[int, Rows]]]:
        """For a worker: what `run` returns, and what it would give to `keep`."""
        kept: list[tuple[int, Rows]] = []
        return self.run(rules, lambda memory, rows: kept.append((memory, rows)), lambda: None), kept
