"""`fastrl levels`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from fastrl._core.checks import as_choice, as_int
from fastrl._core.levels.simulator import LARGEST_BUDGET
from fastrl._util.extras import MissingExtraError, require
from fastrl._util.files import as_path, make_folder
from fastrl._util.text import printable
from fastrl.cli._output import print_json, progress_bar, user_errors
from fastrl.levels import PRESETS, _report
from fastrl.levels._game import BUDGET
from fastrl.levels._parsing import UNKNOWN_MODES
from fastrl.levels._report import MAX_LEVELS_FOR_DTW, Entry

_FAILURE_TEXT = {
    "budget": "no: out of budget at column {column}",
    "options": "no: out of options at column {column}",
}


def register(app: typer.Typer) -> None:
    app.command()(levels)


def levels(
    files: Annotated[
        list[str], typer.Argument(metavar="PATH...", help=".lvl, .lvls or VGLC .txt files, or their folders.")
    ],
    preset: Annotated[str, typer.Option(help=f"The rewards: {', '.join(PRESETS)}.")] = "default",
    workers: Annotated[int | None, typer.Option(help="Processes; by default up to one a core.")] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Folder for pictures and CSV tables.")
    ] = None,
    budget: Annotated[int, typer.Option(help="Moves that the player tries at an obstacle.")] = BUDGET,
    unknown: Annotated[str, typer.Option(help="What an unknown character is: error or air.")] = "error",
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Score tile levels: playability, rewards and diversity.

    A bad level or file, or a picture that cannot be written, is reported and the rest goes on;
    the exit status is then 2.
    """
    with user_errors():
        as_choice("--preset", preset, PRESETS)
        as_choice("--unknown", unknown, UNKNOWN_MODES)
        as_int("--budget", budget, 1, LARGEST_BUDGET)
        if workers is not None:
            as_int("--workers", workers, 1)
        folder = None if out is None else as_path("--out", out)
        entries = [entry for file in files for entry in _report.read_entries(file, unknown)]
        if readable := [entry for entry in entries if entry.level]:
            if folder is not None:
                _prepare_folder(folder, readable)
            with (
                progress_bar() as bar,
                closing(_report.score_entries(readable, preset, budget, workers)) as done,
            ):
                for _ in bar.track(done, total=len(readable), description="levels"):
                    pass
        for entry in entries:
            if entry.error:
                print(f"Error: {printable(entry.error)}", file=sys.stderr)
        if scored := [entry for entry in entries if entry.scores]:
            summary = _report.summarise(scored)
            if as_json:
                print_json({"preset": preset, **summary, "levels": [entry.record() for entry in entries]})
            else:
                _print_table(scored)
                _print_summary(summary, preset)
            if folder is not None:
                _report.write_tables(entries, preset, folder)
                print(f"Wrote the results to {printable(str(folder))}", file=sys.stderr)
    if any(entry.error for entry in entries):
        raise typer.Exit(2)


def _prepare_folder(out: Path, entries: list[Entry]) -> None:
    make_folder("--out", out)
    try:
        require("PIL.Image", extra="plot", purpose="Drawing them")
    except MissingExtraError as error:
        print(f"The pictures are left out. {error}", file=sys.stderr)
    else:
        _report.name_pictures(entries, out)


def _print_table(scored: list[Entry]) -> None:
    """In plain text, so that no name is cut short or wrapped."""
    rows = [["level", "width", *scored[0].scores["rewards"], "score", "playable"]]
    for entry in scored:
        scores, failure = entry.scores, entry.scores["failure"]
        numbers = [f"{total:.3f}" for total in (*map(sum, scores["rewards"].values()), scores["score"])]
        verdict = _FAILURE_TEXT[failure["reason"]].format(**failure) if failure else "yes"
        rows.append([printable(entry.name), str(scores["width"]), *numbers, verdict])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers, verdict in rows:
        print(name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), verdict, sep="  ")


def _print_summary(summary: dict[str, Any], preset: str) -> None:
    print(f"\nPlayable: {summary['playable']:,} of {summary['count']:,}")
    print(f"Mean score under the preset {preset}: {summary['mean_score']:.3f}")
    if not (diversity := summary["diversity"]):
        print("Diversity needs at least two levels.")
        return
    dtw = (
        f"left out above {MAX_LEVELS_FOR_DTW:,} levels"
        if diversity["dtw"] is None
        else f"{diversity['dtw']:.2f}"
    )
    print(
        f"Diversity, as the mean pairwise distance over the {diversity['height']} rows and "
        f"{diversity['width']:,} columns that all have: Hamming {diversity['hamming']:.2f}, DTW {dtw}"
    )
