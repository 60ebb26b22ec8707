"""External sampling, for many traversals at once.

Traversals that have had the same history share one node, which carries their number. Nodes advance a batch
at a time and depth first, so memory follows the length of a game and not the size of its tree.

A traversal's samples can be read off one number in [0, 1), as in arithmetic coding: the number picks an
action by its cumulative probability, and is then stretched to [0, 1) again. A shard takes the traversals
whose number lies in its span. Shards so visit different subtrees, and splitting loses hardly any sharing.
"""

from collections import defaultdict
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from fastrl.agents._nn.arrays import Array
from fastrl.agents.cfr._game import State
from fastrl.agents.cfr._memory import Rows, merged
from fastrl.agents.cfr._rules import CHANCE, ENDED, Rules

_WAITING_BYTES = 8 << 20
_WHOLE = (0.0, 1.0)

# Yields the states below it with their counts and spans, is sent their values, and returns its own.
Visit = Generator[tuple[list[State], Array, Array], Array, Array]


class Edges(NamedTuple):
    """Moves from a batch of nodes, with the count and the (low, high) span of the traversals on each.

    Attributes:
        nodes: Where each starts. Those of one node are adjacent.
        weights: Each one's share in the value of its node.
    """

    nodes: Array
    actions: Array
    counts: Array
    spans: Array
    weights: Array


def share_out(counts: Array, spans: Array, probabilities: Array, rng: np.random.Generator) -> Edges:
    """Split the traversals of B nodes among the columns of (B, A) `probabilities`.

    This is systematic sampling: each column gets its expectation, rounded up or down.
    """
    bounds = np.zeros((len(counts), probabilities.shape[1] + 1))
    np.cumsum(probabilities, 1, np.float64, bounds[:, 1:])
    bounds /= bounds[:, -1:].copy()
    low, high = spans.T[..., None]
    ends = ((bounds - low) / (high - low)).clip(0, 1) * counts[:, None] + rng.random((len(counts), 1))
    shares = np.diff(np.minimum(ends.astype(np.int64), counts[:, None]))
    nodes, columns = edges = shares.nonzero()
    start, end = bounds[nodes, columns, None], bounds[nodes, columns + 1, None]
    stretched = (spans[nodes].clip(start, end) - start) / (end - start)
    stretched[stretched[:, 0] >= stretched[:, 1]] = _WHOLE  # it was no wider than a rounding error
    return Edges(nodes, columns, shares[edges], stretched, shares[edges] / counts[nodes])


class Traversals:
    """The traversals of one player against fixed strategies.

    Args:
        strategy: From a player and the inputs of B of their turns to (B, A) probabilities.
        keep: Is given a memory's number and rows for it. Strategies go to number `rules.players`.
        pause: Called before each batch of nodes; it may raise to end the work.
    """

    def __init__(
        self,
        rules: Rules,
        traverser: int,
        strategy: Callable[[int, Array], Array],
        keep: Callable[[int, Rows], None],
        pause: Callable[[], None],
        rng: np.random.Generator,
    ) -> None:
        self._rules = rules
        self._traverser = traverser
        self._strategy = strategy
        self._keep = keep
        self._pause = pause
        self._rng = rng
        self._waiting: dict[int, list[Rows]] = defaultdict(list)
        self._waiting_bytes = 0

    def run(self, count: int, span: tuple[float, float] = _WHOLE) -> float:
        """Returns the traverser's mean payoff."""
        if self._rules.hides_chance:  # histories that look alike may differ, so no node is shared
            sizes = (min(self._rules.batch, count - done) for done in range(0, count, self._rules.batch))
            value = sum(self._from_the_start(np.ones(size, int), span).sum() for size in sizes) / count
        else:
            value = self._from_the_start(np.array([count]), span)[0]
        self._deliver()
        return float(value)

    def _from_the_start(self, counts: Array, span: tuple[float, float]) -> Array:
        """Runs `_visit` as if it were recursive, which Python allows only to a small depth."""
        stack = [self._visit([self._rules.start() for _ in counts], counts, np.tile(span, (len(counts), 1)))]
        values = None
        while True:
            try:
                below = stack[-1].send(values)  # type: ignore[arg-type]
            except StopIteration as finished:
                stack.pop()
                values = finished.value
                if not stack:
                    return values
            else:
                self._rules.check_length(len(stack))
                stack.append(self._visit(*below))
                values = None

    def _visit(self, states: list[State], counts: Array, spans: Array) -> Visit:
        """The traverser's value of each state, as the mean over the traversals that are there."""
        self._pause()
        rules, values = self._rules, np.zeros(len(states))
        movers = rules.by_mover(states)
        if ended := movers.pop(ENDED, None):
            values[ended] = rules.returns([states[i] for i in ended])[:, self._traverser]
        if not movers:
            return values

        parts, own_inputs = [], None
        for mover, nodes in movers.items():
            edges, inputs = self._edges(mover, [states[i] for i in nodes], counts[nodes], spans[nodes])
            parts.append(edges._replace(nodes=np.array(nodes)[edges.nodes]))
            if mover == self._traverser:
                own_inputs = inputs
        edges = Edges(*map(np.concatenate, zip(*parts, strict=True)))
        below = yield from self._follow(states, edges)
        values += np.bincount(edges.nodes, edges.weights * below, len(states))

        if own_inputs is not None:
            own, legal = movers[self._traverser], rules.legal(own_inputs)
            regrets = np.zeros(legal.shape)
            regrets[legal] = (below - values[edges.nodes])[np.isin(edges.nodes, own, kind="table")]
            self._record(self._traverser, Rows(own_inputs, regrets, counts[own]))
        return values

    def _edges(
        self, mover: int, states: list[State], counts: Array, spans: Array
    ) -> tuple[Edges, Array | None]:
        """Every action of the traverser, or a sample of another mover's. A player's inputs come with them."""
        rules = self._rules
        if mover == CHANCE:
            actions, probabilities = rules.outcomes(states)
            edges = share_out(counts, spans, probabilities, self._rng)
            return edges._replace(actions=actions[edges.nodes, edges.actions]), None
        inputs = rules.inputs(states, mover)
        strategy = self._strategy(mover, inputs)
        if mover != self._traverser or rules.players == 1:
            self._record(rules.players, Rows(inputs, strategy, counts))
        if mover != self._traverser:
            return share_out(counts, spans, strategy, self._rng), inputs
        nodes, actions = rules.legal(inputs).nonzero()
        return Edges(nodes, actions, counts[nodes], spans[nodes], strategy[nodes, actions]), inputs

    def _follow(self, states: list[State], edges: Edges) -> Visit:
        """The value at the end of each edge."""
        values, advance, size = np.zeros(len(edges.nodes)), self._rules.advance, self._rules.batch
        is_last = np.diff(edges.nodes, append=-1) != 0
        for start in range(0, len(values), size):
            part = slice(start, start + size)
            moves = zip(*(x[part].tolist() for x in (edges.nodes, edges.actions, is_last)), strict=True)
            values[part] = yield (
                [advance(states[i], move) if last else states[i].child(move) for i, move, last in moves],
                edges.counts[part],
                edges.spans[part],
            )
        return values

    def _record(self, memory: int, rows: Rows) -> None:
        self._waiting[memory].append(rows)
        self._waiting_bytes += rows.inputs.nbytes + rows.targets.nbytes
        if self._waiting_bytes > _WAITING_BYTES:
            self._deliver()

    def _deliver(self) -> None:
        for memory, parts in self._waiting.items():
            self._keep(memory, merged(Rows(*map(np.concatenate, zip(*parts, strict=True)))))
        self._waiting.clear()
        self._waiting_bytes = 0
