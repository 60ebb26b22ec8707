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
from fastrl._util.files import StrPath, as_path
from fastrl.agents._checkpoint import Checkpoints, Saved
from fastrl.agents._claim import claim
from fastrl.agents._interrupt import deferring_ctrl_c
from fastrl.agents._result import Interrupted
from fastrl.agents.cfr._game import Game
from fastrl.agents.cfr._rules import Rules
from fastrl.agents.cfr._settings import CFRSettings
from fastrl.agents.cfr._tree import UnlistedError, estimated_size

if TYPE_CHECKING:
    from fastrl.agents.cfr._policy import AveragePolicy
    from fastrl.agents.cfr._run import Run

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
        Interrupted: After Ctrl-C, once the run's files are saved. Its `result` is a `Solution`.
        FloatingPointError: If a network diverges.
    """
    settings = CFRSettings() if settings is None else settings
    if not isinstance(settings, CFRSettings):
        raise TypeError(f"settings must be CFRSettings, got {describe(settings)}.")
    if on_progress is not None and not callable(on_progress):
        raise TypeError(f"on_progress must be a function, got {describe(on_progress)}.")
    path = None if out is None else as_path("out", out)
    with ExitStack() as stack:
        saved = claim(stack, path, resume)
        run = _prepare(stack, Rules(game), settings, path, saved)
        run.complete(on_progress)

    nash_conv = run.metrics[-1]["nash_conv"] if run.metrics else math.nan
    solution = Solution(run.policy(), nash_conv, len(run.metrics), run.seconds, run.metrics, path)
    if run.interrupted:
        raise Interrupted(solution)
    return solution


def _prepare(
    stack: ExitStack, rules: Rules, settings: CFRSettings, out: Path | None, saved: Saved | None
) -> Run:
    """Whatever can be refused is refused before the first file is written."""
    if saved is not None:
        saved.check_fits(settings, rules.description())
    size = estimated_size(rules)

    from fastrl.agents.cfr._folder import Folder
    from fastrl.agents.cfr._judge import Judge
    from fastrl.agents.cfr._networks import torch_ready
    from fastrl.agents.cfr._run import Run
    from fastrl.agents.cfr._solver import Solver

    solver = Solver(rules, settings)
    run = Run(rules, settings, solver)
    if out is not None:
        checkpoints = Checkpoints(out, settings, rules.description(), run, solver, solver.store)
        if saved is not None:
            checkpoints.restore(saved)
        run.checkpoints = checkpoints if settings.checkpoint_every else None
    if min(size.tree, size.traversal * settings.traversals) > _HOURS_OF_HISTORIES:
        warnings.warn(
            f"An iteration may take hours or never end: one traversal of {rules.name} visits about "
            f"{size.traversal:.0e} histories, and traversals is {settings.traversals:,}.",
            stacklevel=3,
        )
    if settings.evaluations:
        try:
            run.judge = stack.enter_context(closing(Judge(rules, settings.max_histories, size.tree)))
        except UnlistedError as reason:
            warnings.warn(f"NashConv is left out: {reason}.", stacklevel=3)
    stack.enter_context(torch_ready(settings.threads))
    stack.enter_context(deferring_ctrl_c(run))
    if out is not None:
        run.folder = Folder(out, settings, rules.name, plots=run.judge is not None)
    return run
