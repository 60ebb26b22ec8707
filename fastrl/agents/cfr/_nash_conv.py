"""NashConv, as OpenSpiel computes it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fastrl._util.extras import MissingExtraError, require
from fastrl.agents._nn.arrays import Array
from fastrl.agents._run.folder import Plot, Row
from fastrl.agents.cfr._rules import Rules
from fastrl.agents.cfr._solver import Solver
from fastrl.agents.cfr._tree import Tree, UnlistedError
from fastrl.agents.cfr._workers import result_of
from fastrl.parallel import WorkerPool

# OpenSpiel cannot be interrupted, and takes about 10 µs a history. Larger trees go to a worker process.
_AT_ONCE = 20_000
_ROWS = 4096


class NashConvEvaluator:
    """Raises `UnlistedError` for a game whose NashConv cannot be had.

    Args:
        limit: The most histories to list.
        estimate: Of the number of histories.
    """

    column = "nash_conv"

    def __init__(self, rules: Rules, limit: int, estimate: float) -> None:
        try:
            require("pyspiel", extra="games", purpose="it")
        except MissingExtraError as error:
            raise UnlistedError(str(error).removesuffix(".")) from None
        if rules.hides_chance:
            raise UnlistedError(f"{rules.name} does not list its chance outcomes")
        if rules.is_open_spiel and not rules.game.get_type().provides_information_state_string:
            raise UnlistedError(f"{rules.name} has no information-state strings")
        tree = Tree.of(rules, limit, estimate)
        if not tree.states:
            raise UnlistedError(f"no player ever moves in {rules.name}")
        lines, axes = {"nash_conv": ("average policy", "o-")}, {"ylabel": "NashConv", "ylim": (0, None)}
        self.plot = Plot("nash_conv.png", f"Deep CFR on {rules.name}", "seconds", lines, axes)
        self._inputs = np.array([state.inputs for state in tree.states.values()])
        actions = [state.actions for state in tree.states.values()]
        if rules.is_open_spiel:
            make = partial(_evaluator, rules.game, list(tree.states), actions)
        else:
            make = partial(_efg_evaluator, "\n".join(tree.efg), actions)
        self._pool = None
        if tree.histories > _AT_ONCE:
            with suppress(Exception):  # not every game can be pickled
                self._pool = WorkerPool(make, 1)
        if self._pool is None:
            self._evaluate = make()

    def evaluate(self, solver: Solver, pause: Callable[[], None]) -> Row:
        parts, policy = [], solver.policy()
        for start in range(0, len(self._inputs), _ROWS):
            pause()
            parts.append(policy._probabilities(self._inputs[start : start + _ROWS]))
        if self._pool is None:
            return {"nash_conv": self._evaluate(np.concatenate(parts))}
        return {"nash_conv": result_of(self._pool.submit(np.concatenate(parts)), pause)}

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close(0)


def _evaluator(
    game: Any, names: list[Any], actions: list[list[int]], ids: list[list[int]] | None = None
) -> Callable[[Array], float]:
    """From each state's probabilities to NashConv. `ids` are OpenSpiel's for `actions`, if they differ."""
    import pyspiel

    def evaluate(probabilities: Array) -> float:
        states = zip(names, ids or actions, actions, probabilities, strict=True)
        table = {name: list(zip(known, row[own].tolist(), strict=True)) for name, known, own, row in states}
        return pyspiel.nash_conv(game, table)

    return evaluate


def _efg_evaluator(text: str, actions: list[list[int]]) -> Callable[[Array], float]:
    import pyspiel

    game = pyspiel.load_efg_game(text)
    table = pyspiel.UniformRandomPolicy(game).policy_table()
    names = sorted(table, key=lambda name: int(name.rpartition("-")[2]))
    return _evaluator(game, names, actions, [[action for action, _ in table[name]] for name in names])
