"""`solve`: sets a run up, and puts everything away."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fastrl._core.checks import describe
from fastrl._util.files import StrPath
from fastrl.agents._result import interruption
from fastrl.agents._run.run import Run
from fastrl.agents.cfr._game import Game
from fastrl.agents.cfr._match import Match
from fastrl.agents.cfr._rules import Rules
from fastrl.agents.cfr._settings import CFRSettings
from fastrl.agents.cfr._tree import Size, UnlistedError, estimated_size
from fastrl.agents.cfr._workers import Workers

if TYPE_CHECKING:
    from fastrl.agents.cfr._evaluation import Evaluator
    from fastrl.agents.cfr._policy import AveragePolicy

_HOURS_OF_HISTORIES = 1e9


@dataclass(frozen=True)
class Solution:
    """The outcome of `solve`.

    Attributes:
        policy: The average policy after the last whole iteration.
        nash_conv: What the players together would gain by best responses to it; NaN if not computed.
        iterations: How many are complete.
        seconds: Time spent solving, which leaves out start-up, evaluation and saving.
        metrics: The rows of metrics.csv, one for each iteration.
        out: The folder that holds the run's files, if there is one.
        vs_uniform: The policy's match against uniform play, in a game that gets no NashConv.
        vs_earlier: Likewise, its match against the run's own policy after `earlier_iteration`.
        earlier_iteration: The one that ended the first tenth of the run, or 0 before then.
    """

    policy: AveragePolicy
    nash_conv: float
    iterations: int
    seconds: float
    metrics: list[dict[str, float]] = field(repr=False)
    out: Path | None
    vs_uniform: Match | None = None
    vs_earlier: Match | None = None
    earlier_iteration: int = 0


def solve(
    game: str | Game,
    settings: CFRSettings | None = None,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    on_progress: Callable[[dict[str, float]], object] | None = None,
) -> Solution:
    """Approach an equilibrium by Deep CFR.

    Args:
        game: An OpenSpiel game, a string that names one, or your own `Game`.
        settings: By default, `CFRSettings()`.
        out: A folder for the settings, metrics, plot, policy and checkpoint. It must not hold another run.
        resume: Go on from the checkpoint in `out`. The other arguments must be as they were, except for the
            settings `iterations`, `max_histories`, `checkpoint_every`, `threads` and `workers`.
        on_progress: Called with each iteration's row of metrics.

    Raises:
        Interrupted: After Ctrl-C, SIGTERM or SIGHUP, once the run is saved. Its `result` is a `Solution`.
        FloatingPointError: If a network diverges.
    """
    settings = CFRSettings() if settings is None else settings
    if not isinstance(settings, CFRSettings):
        raise TypeError(f"settings must be CFRSettings, got {describe(settings)}.")
    with ExitStack() as stack:
        run = Run(stack, out, resume, on_progress)
        rules = Rules(game)
        if run.saved is not None:
            run.saved.task = rules.respelt(run.saved.task)
            run.saved.check_fits(settings, rules.description())
        size = estimated_size(rules)

        from fastrl.agents.cfr._progress import COLUMNS, Progress  # these import OpenSpiel
        from fastrl.agents.cfr._shards import shard_count
        from fastrl.agents.cfr._solver import Solver

        solver = Solver(rules, settings, shard_count(rules, size, settings.traversals))
        progress = Progress(run, settings, solver)
        run.attach(settings, rules.description(), progress, solver, solver.store, COLUMNS)
        if size.of_traversals(settings.traversals) > _HOURS_OF_HISTORIES:
            warnings.warn(
                f"An iteration may take hours or never end: one traversal of {rules.name} visits about "
                f"{size.traversal:.0e} histories, and traversals is {settings.traversals:,}.",
                stacklevel=2,
            )
        workers = _start_workers(stack, rules, settings.workers)
        progress.complete(rules.name, _evaluator(stack, rules, settings, size, workers), workers)

    last = run.metrics[-1] if run.metrics else dict.fromkeys(COLUMNS, math.nan)
    games = settings.match_games + -settings.match_games % rules.players
    vs_uniform, vs_earlier = (
        None if math.isnan(last[name]) else Match(last[name], last[f"{name}_ci95"], games)
        for name in ("vs_uniform", "vs_earlier")
    )
    solution = Solution(
        solver.policy(), last["nash_conv"], len(run.metrics), run.seconds, run.metrics, run.out, vs_uniform,
        vs_earlier, solver.earlier_iteration,
    )  # fmt: skip
    if run.interrupted:
        raise interruption(solution, run.interrupted)
    return solution


def _start_workers(stack: ExitStack, rules: Rules, count: int) -> Workers | None:
    if count > 1 and rules.hides_chance:  # each copy of the game would draw the same outcomes
        warnings.warn(f"workers is not used: {rules.name} draws from a generator of its own.", stacklevel=3)
    elif count > 1:
        return stack.enter_context(closing(Workers(rules, count)))
    return None


def _evaluator(
    stack: ExitStack, rules: Rules, settings: CFRSettings, size: Size, workers: Workers | None
) -> Evaluator | None:
    from fastrl.agents.cfr._evaluation import MatchEvaluator
    from fastrl.agents.cfr._nash_conv import NashConvEvaluator

    if not settings.evaluations:
        return None
    try:
        return stack.enter_context(closing(NashConvEvaluator(rules, settings.max_histories, size.tree)))
    except UnlistedError as reason:
        instead = " The policy plays matches instead." * (rules.players > 1)
        warnings.warn(f"NashConv is left out: {reason}.{instead}", stacklevel=3)
        return MatchEvaluator(rules, settings, workers) if instead else None
