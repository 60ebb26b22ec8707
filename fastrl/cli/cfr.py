"""`fastrl cfr`. Its options are made from the fields of `CFRSettings`."""

import atexit
import gc
import json
import math
import os
import re
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.progress import Progress

from fastrl.agents._run.folder import SETTINGS
from fastrl.agents.cfr import CFRSettings, Match, Solution, _open_spiel, solve
from fastrl.cli._options import overrides, with_options
from fastrl.cli._output import user_errors
from fastrl.cli._runs import AsJson, Out, Resume, finish, log, run_in_folder, saved_run

_OWN_GAME = re.compile(r"\w[\w.]*:\w+")
_MATCHES = ("vs_uniform", "vs_earlier")


def register(app: typer.Typer) -> None:
    def cfr(
        game: Annotated[
            str, typer.Argument(metavar="GAME", help="An OpenSpiel game, or module:name for your own.")
        ],
        out: Out = None,
        resume: Resume = False,
        as_json: AsJson = False,
        **options: Any,
    ) -> None:
        """Solve a game of imperfect information by Deep CFR."""

        def work(out: Path, bar: Progress) -> Solution:
            played = _own_game(game) if _OWN_GAME.fullmatch(game) else game
            return solve(played, settings, out=out, resume=resume, on_progress=_show_progress(bar, settings))

        atexit.register(gc.freeze)  # or Python's last collections would outlast the saving after Ctrl-C
        with user_errors():
            changes, name = overrides(options), game.partition("(")[0]
            if resume:  # what the command leaves out stays as it was
                saved = saved_run(CFRSettings.algorithm, name, out, partial(_holds_game, game))
                out, changes = saved.out, saved.settings | changes
            settings = CFRSettings(**changes)
            solution, status = run_in_folder(CFRSettings.algorithm, name, out, work)
        summary = _json(solution, game, settings) if as_json else _text(solution, bool(status))
        finish(summary, solution.out, status=status, resumable=settings.checkpoint_every > 0)

    app.command("cfr")(with_options(cfr, CFRSettings))


def _holds_game(game: str, folder: Path) -> bool:
    """A folder's name leaves out the parameters of an OpenSpiel game, and its settings have them."""
    try:
        saved = str(json.loads((folder / SETTINGS).read_bytes())["game"])
    except (LookupError, OSError, TypeError, ValueError):  # then its checkpoint decides
        return folder.is_dir()
    own = _OWN_GAME.fullmatch(game) is not None
    return own or _open_spiel.same_game(saved, _open_spiel.name(_open_spiel.load(game)))


def _own_game(text: str) -> Any:
    """What `module:name` stands for: a game, or a class or function that makes one."""
    module, _, name = text.partition(":")
    sys.path.append(os.getcwd())  # finds a module in the current folder, as `python -m fastrl` does
    try:
        found = getattr(import_module(module), name)
    except (AttributeError, ImportError, SyntaxError) as error:
        raise ValueError(f"Cannot load the game {text!r}: {error}") from None
    return found() if callable(found) else found


def _show_progress(bar: Progress, settings: CFRSettings) -> Callable[[dict[str, float]], None]:
    task = bar.add_task("cfr", total=settings.iterations)

    def show(row: dict[str, float]) -> None:
        iteration, evaluated = row["iteration"], _evaluation(row)
        bar.update(task, completed=iteration)
        if evaluated:
            bar.update(task, description=f"cfr, {evaluated}")
        tenth = iteration * 10 // settings.iterations > (iteration - 1) * 10 // settings.iterations
        if not bar.console.is_terminal and (evaluated or tenth):  # a log has no moving bar
            log(f"iteration {iteration:>6,}: " + (evaluated or f"{row['rows']:,} rows stored"))
        bar.start()

    return show


def _evaluation(row: dict[str, float]) -> str:
    figures = [f"NashConv {row['nash_conv']:.4f}"] * (not math.isnan(row["nash_conv"]))
    for name in _MATCHES:
        if not math.isnan(row[name]):
            figures.append(f"{name} {Match(row[name], row[f'{name}_ci95'], 0)}")
    return ", ".join(figures)


def _json(solution: Solution, game: str, settings: CFRSettings) -> dict[str, Any]:
    fields = {name: getattr(solution, name) for name in ("iterations", "seconds", "nash_conv")}
    for name in _MATCHES:
        fields[name] = None if (result := getattr(solution, name)) is None else asdict(result)
    return {"game": game, "seed": settings.seed, **fields, "earlier_iteration": solution.earlier_iteration}


def _text(solution: Solution, interrupted: bool) -> list[str]:
    ending = "Interrupted after" if interrupted else "Ran"
    lines = [f"{ending} {solution.iterations:,} iterations in {solution.seconds:.1f} s."]
    if not math.isnan(gain := solution.nash_conv):
        lines.append(f"nash_conv: {gain:.4f}, what best responses would gain against the saved policy")
    opponents = "uniform play", f"its policy of iteration {solution.earlier_iteration:,}"
    for name, opponent in zip(_MATCHES, opponents, strict=True):
        if result := getattr(solution, name):
            lines.append(f"{name}: {result} a game (95%), in {result.games:,} games against {opponent}")
    return lines
