"""`fastrl compare`."""

import sys
from dataclasses import fields
from typing import Annotated

import typer
from typer import Option

from fastrl._util.files import as_path
from fastrl._util.text import printable
from fastrl.cli._output import print_json, stdout_to_stderr, user_errors
from fastrl.cli._runs import AsJson
from fastrl.experiments import Summary, compare


def register(app: typer.Typer) -> None:
    app.command("compare")(compare_command)


def compare_command(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Folders: of a run, of seeds, or of such folders.")
    ],
    out: Annotated[
        str | None,
        Option(metavar="DIR", help="A folder for comparison.csv, .md and .png, the learning curves."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare runs: their returns over seeds, the settings that differ, and their learning curves."""
    with user_errors(), stdout_to_stderr():
        comparison = compare([as_path("RUN", run) for run in runs])
        if out is not None:
            files = comparison.save(as_path("--out", out))
            print("Wrote", printable(", ".join(map(str, files))), file=sys.stderr)
    if as_json:
        names = [each.name for each in fields(Summary) if not each.name.startswith("_")]
        print_json({"rows": [{name: getattr(row, name) for name in names} for row in comparison.rows]})
    else:
        print(comparison)
