"""`solve`: sets a run up, and puts everything away."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fastrl._core.checks import describe
from fastrl._util.files import StrPath
from fastrl.agents._result import interruption
from fastrl.agents._run.run import Run
from fastrl.agents.cfr._game import Game
from fastrl.agents.cfr._rules import Rules
from fastrl.agents.cfr._settings import CFRSettings
from fastrl.agents.cfr._tree import UnlistedError, estimated_size

if TYPE_CHECKING:
    from fastrl.agents.cfr._policy import AveragePolicy

_HOURS_OF_HISTORIES = 1e9


@dataclass(frozen=True)
class Solution:
    """The outcome of `solve`.

    Attributes:
        policy: The average policy after the last whole iteration.
        nash_conv: What the players together would gain by best responses to it; NaN if not computed.
        iterations: How many are complete.
        seconds: Time spent solving, which leaves out start-up, NashConv and saving.
        metrics: The rows of metrics.csv, one for each iteration.
        out: The folder that holds the run's files, if there is one.
    """

    policy: AveragePolicy
    nash_conv: float
    iterations: int
    seconds: float
    metrics: list[dict[str, float]] = field(repr=False)
    out: Path | None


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
            settings `iterations`, `max_histories`, `checkpoint_every` and `threads`.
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
        if run.saved is not None:  # before the wait for torch
            run.saved.task = rules.respelt(run.saved.task)
            run.saved.check_fits(settings, rules.description())
        size = estimated_size(rules)

        from fastrl.agents._nn.torch.adam import training_threads
        from fastrl.agents.cfr._nash_conv import NashConvEvaluator
        from fastrl.agents.cfr._progress import COLUMNS, Progress
        from fastrl.agents.cfr._solver import Solver

        solver = Solver(rules, settings)
        progress = Progress(run, settings, solver)
        run.attach(settings, rules.description(), progress, solver, solver.store, COLUMNS)
        if min(size.tree, size.traversal * settings.traversals) > _HOURS_OF_HISTORIES:
            warnings.warn(
                f"An iteration may take hours or never end: one traversal of {rules.name} visits about "
                f"{size.traversal:.0e} histories, and traversals is {settings.traversals:,}.",
                stacklevel=2,
            )
        evaluator = None
        if settings.evaluations:
            try:
                evaluator = NashConvEvaluator(rules, settings.max_histories, size.tree)
                stack.callback(evaluator.close)
            except UnlistedError as reason:
                warnings.warn(f"NashConv is left out: {reason}.", stacklevel=2)
        stack.enter_context(training_threads(settings.threads))
        progress.complete(rules.name, evaluator)

    nash_conv = run.metrics[-1]["nash_conv"] if run.metrics else math.nan
    solution = Solution(solver.policy(), nash_conv, len(run.metrics), run.seconds, run.metrics, run.out)
    if run.interrupted:
        raise interruption(solution, run.interrupted)
    return solution
