"""`fastrl cfr`. Its options are made from the fields of `CFRSettings`."""

import atexit
import gc
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from fastrl.agents import Interrupted
from fastrl.agents._checkpoint import Saved
from fastrl.agents.cfr import CFRSettings, Solution, solve
from fastrl.cli._options import given, with_options
from fastrl.cli._output import aside, print_json, user_errors, waiting_bar
from fastrl.cli._runs import latest_folder, new_folder


def register(app: typer.Typer) -> None:
    def cfr(
        game: Annotated[
            str, typer.Argument(metavar="GAME", help="An OpenSpiel game, or module:name for your own.")
        ],
        out: Annotated[
            Path | None, typer.Option(help="Folder for the run's files.", show_default="a new one in runs/")
        ] = None,
        resume: Annotated[
            bool, typer.Option("--resume", help="Go on with the run in --out, or the latest in runs/.")
        ] = False,
        as_json: Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")] = False,
        **options: Any,
    ) -> None:
        """Solve a game of imperfect information by Deep CFR."""
        atexit.register(gc.freeze)  # or Python's last collections would outlast the saving after Ctrl-C
        with user_errors():
            changes = given(options)
            if resume:  # what the command leaves out stays as it was
                out = out or latest_folder(_folder_name(game))
                saved = Saved(out)
                saved.check_algorithm(CFRSettings.algorithm)
                changes = saved.settings | changes
            settings = CFRSettings(**changes)
            solution, interrupted = _solve(game, settings, out, resume)
        _show(solution, game, settings, interrupted=interrupted, as_json=as_json)
        if interrupted:
            raise typer.Exit(130)

    app.command("cfr")(with_options(cfr, CFRSettings))


def _folder_name(game: str) -> str:
    return f"cfr-{game.partition('(')[0]}"


def _solve(game: str, settings: CFRSettings, out: Path | None, resume: bool) -> tuple[Solution, bool]:
    """The solution, and whether Ctrl-C cut the run short."""
    with ExitStack() as stack:
        stack.enter_context(aside())
        played = _own_game(game) if re.fullmatch(r"\w[\w.]*:\w+", game) else game
        out = out or stack.enter_context(new_folder(_folder_name(game)))
        try:
            on_progress = stack.enter_context(_progress(settings))
            return solve(played, settings, out=out, resume=resume, on_progress=on_progress), False
        except Interrupted as interrupt:
            return interrupt.result, True
        except FloatingPointError as error:
            stack.close()
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from None


def _own_game(text: str) -> Any:
    """What `module:name` stands for: a game, or a class or function that makes one."""
    module, _, name = text.partition(":")
    sys.path.append(os.getcwd())  # finds a module in the current folder, as `python -m fastrl` does
    try:
        found = getattr(import_module(module), name)
    except (AttributeError, ImportError, SyntaxError) as error:
        raise ValueError(f"Cannot load the game {text!r}: {error}") from None
    return found() if callable(found) else found


@contextmanager
def _progress(settings: CFRSettings) -> Iterator[Callable[[dict[str, float]], None]]:
    with waiting_bar() as bar:
        task = bar.add_task("cfr", total=settings.iterations)

        def show(row: dict[str, float]) -> None:
            iteration, judged = row["iteration"], not math.isnan(row["nash_conv"])
            bar.update(task, completed=iteration)
            figure = f"NashConv {row['nash_conv']:.4f}" if judged else f"{row['rows']:,} rows stored"
            if judged:
                bar.update(task, description=f"cfr, {figure}")
            tenth = iteration * 10 // settings.iterations > (iteration - 1) * 10 // settings.iterations
            if not bar.console.is_terminal and (judged or tenth):  # a log has no moving bar
                print(f"iteration {iteration:>6,}: {figure}", file=sys.stderr)
            bar.start()

        yield show


def _show(solution: Solution, game: str, settings: CFRSettings, *, interrupted: bool, as_json: bool) -> None:
    if as_json:
        print_json(
            {
                "game": game,
                "seed": settings.seed,
                "iterations": solution.iterations,
                "seconds": solution.seconds,
                "nash_conv": solution.nash_conv,
                "interrupted": interrupted,
                "out": str(solution.out),
            }
        )
        return
    ending = "Interrupted after" if interrupted else "Ran"
    print(f"{ending} {solution.iterations:,} iterations in {solution.seconds:.1f} s.")
    if not math.isnan(solution.nash_conv):
        print(f"nash_conv: {solution.nash_conv:.4f}, what best responses would gain against the saved policy")
    print(f"The policy, settings and metrics are in {solution.out}")
    if interrupted and settings.checkpoint_every:
        print("To go on, repeat the command with --resume.")
