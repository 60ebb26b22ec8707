"""External sampling, for many traversals at once.

Traversals that have had the same history share one node, which carries their number. Nodes advance a batch
at a time and depth first, so memory follows the length of a game and not the size of its tree.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence

import numpy as np

from fastrl.agents._nn.arrays import Array
from fastrl.agents.cfr._game import State
from fastrl.agents.cfr._memory import Rows, merged
from fastrl.agents.cfr._rules import Rules

_BATCH = 1024  # nodes
_BATCH_VALUES = 1 << 19  # of their inputs, for a game with long tensors
_WAITING_BYTES = 8 << 20

# Yields the states below it with their counts, is sent their values, and returns its own.
Visit = Generator[tuple[list[State], Array], Array, Array]


def share_out(counts: Array, probabilities: Array, rng: np.random.Generator) -> Array:
    """(B, A) integers whose rows sum to `counts`, and whose expectation is `counts * probabilities`.

    This is systematic sampling: each is its expectation rounded up or down.
    """
    ends = probabilities.cumsum(1, dtype=np.float64)
    ends = ends / ends[:, -1:] * counts[:, None] + rng.random((len(counts), 1))
    shares = np.minimum(ends.astype(np.int64), counts[:, None])
    shares[:, 1:] -= shares[:, :-1].copy()
    return shares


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
        self._batch = max(1, min(_BATCH, _BATCH_VALUES // rules.width))
        self._waiting: dict[int, list[Rows]] = defaultdict(list)
        self._waiting_bytes = 0

    def run(self, count: int) -> float:
        """Returns the traverser's mean payoff."""
        if self._rules.hides_chance:  # histories that look alike may differ, so no node is shared
            sizes = (min(self._batch, count - done) for done in range(0, count, self._batch))
            starts = ([self._rules.start() for _ in range(size)] for size in sizes)
            value = sum(self._values(states, np.ones(len(states), int)).sum() for states in starts) / count
        else:
            value = self._values([self._rules.start()], np.array([count]))[0]
        self._deliver()
        return float(value)

    def _values(self, states: list[State], counts: Array) -> Array:
        """Runs `_visit` as if it were recursive, which Python allows only to a small depth."""
        stack = [self._visit(states, counts)]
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

    def _visit(self, states: list[State], counts: Array) -> Visit:
        """The traverser's value of each state, as the mean over the traversals that are there."""
        self._pause()
        rules = self._rules
        ended: list[int] = []
        chance: list[int] = []
        turns: dict[int, list[int]] = defaultdict(list)
        for index, state in enumerate(states):
            if state.is_terminal():
                ended.append(index)
            elif state.is_chance_node():
                chance.append(index)
            else:
                turns[rules.player(state)].append(index)

        values = np.zeros(len(states))
        if ended:
            values[ended] = rules.returns([states[i] for i in ended])[:, self._traverser]
        if chance:
            values[chance] = yield from self._chance([states[i] for i in chance], counts[chance])
        for player, nodes in turns.items():
            values[nodes] = yield from self._turns([states[i] for i in nodes], counts[nodes], player)
        return values

    def _chance(self, states: list[State], counts: Array) -> Visit:
        actions, probabilities = self._rules.outcomes(states)
        return self._sample(states, counts, probabilities, actions)

    def _turns(self, states: list[State], counts: Array, player: int) -> Visit:
        rules = self._rules
        inputs = rules.inputs(states, player)
        strategy = self._strategy(player, inputs)
        if player != self._traverser or rules.players == 1:
            self._record(rules.players, Rows(inputs, strategy, counts))
        if player != self._traverser:
            return (yield from self._sample(states, counts, strategy))
        legal = rules.legal(inputs)
        action_values = yield from self._follow(states, legal * counts[:, None])
        values = (strategy * action_values).sum(1)
        self._record(player, Rows(inputs, (action_values - values[:, None]) * legal, counts))
        return values

    def _sample(
        self, states: list[State], counts: Array, probabilities: Array, actions: Array | None = None
    ) -> Visit:
        shares = share_out(counts, probabilities, self._rng)
        return (shares * (yield from self._follow(states, shares, actions))).sum(1) / counts

    def _follow(self, states: Sequence[State], counts: Array, actions: Array | None = None) -> Visit:
        """Send `counts[b, a]` traversals down column a of state b, and return the (B, A) values below."""
        values = np.zeros(counts.shape)
        all_rows, all_columns = counts.nonzero()
        for start in range(0, len(all_rows), self._batch):
            edges = all_rows[start : start + self._batch], all_columns[start : start + self._batch]
            moves = edges[1] if actions is None else actions[edges]
            pairs = zip(edges[0].tolist(), moves.tolist(), strict=True)
            values[edges] = yield [states[row].child(move) for row, move in pairs], counts[edges]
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
