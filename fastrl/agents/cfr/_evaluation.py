"""How a run measures its policy: by NashConv, or else by matches."""

from collections.abc import Callable
from typing import Protocol

from fastrl.agents._run.folder import Plot, Row
from fastrl.agents.cfr._match import Strategy, network, play, uniform
from fastrl.agents.cfr._rules import Rules
from fastrl.agents.cfr._settings import CFRSettings
from fastrl.agents.cfr._solver import Solver
from fastrl.agents.cfr._workers import Workers


class Evaluator(Protocol):
    column: str
    plot: Plot

    def evaluate(self, solver: Solver, pause: Callable[[], None]) -> Row:
        """Some columns of the metrics. `column` is always among them."""


class MatchEvaluator:
    """Every match has the same deals, so that luck moves a run's results together."""

    column = "vs_uniform"

    def __init__(self, rules: Rules, settings: CFRSettings, workers: Workers | None) -> None:
        self._rules, self._settings, self._workers = rules, settings, workers
        lines = {
            "vs_uniform": ("against uniform play", "o-"),
            "vs_earlier": ("against its earlier self", "s-"),
        }
        self.plot = Plot(
            "matches.png", f"Deep CFR on {rules.name}", "seconds", lines, {"ylabel": "mean payoff"}
        )

    def evaluate(self, solver: Solver, pause: Callable[[], None]) -> Row:
        row: Row = {}
        opponents: dict[str, Strategy] = {"vs_uniform": uniform}
        if 0 < solver.earlier_iteration < solver.iterations:
            opponents["vs_earlier"] = network(solver.earlier)
        for name, opponent in opponents.items():
            sides, settings = (network(solver.networks[-1]), opponent), self._settings
            result = play(self._rules, sides, settings.match_games, settings.seed, pause, self._workers)
            row |= {name: result.mean, f"{name}_ci95": result.ci95}
        return row
