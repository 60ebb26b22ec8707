"""`fastrl bench`."""

import json
import sys
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.progress import Progress
from rich.table import Column, Table
from typer import Option

from fastrl._bench.units import duration, times
from fastrl._util.extras import MissingExtraError
from fastrl._util.files import as_path, atomic_write
from fastrl._util.text import printable
from fastrl.cli._output import console, deferred_progress_bar, print_json, user_errors

if TYPE_CHECKING:
    from fastrl._bench.comparison import Change
    from fastrl._bench.run import Run
    from fastrl._bench.selection import Selection
    from fastrl._bench.summary import Summary

EXTRA = ("pytest", "pytest-benchmark", "psutil", "threadpoolctl")
WORDS = "add, sample, prioritized, gae, targets, hamming or dtw"


def register(app: typer.Typer) -> None:
    app.command()(bench)


def bench(
    only: Annotated[
        str | None, Option(metavar="WORD", help=f"Time all rows with this in their name, such as {WORDS}.")
    ] = None,
    save: Annotated[str | None, Option(metavar="FILE", help="Write the results there, as JSON.")] = None,
    compare: Annotated[
        str | None, Option(metavar="FILE", help="Exit with 1 if a row is slower than in these saved results.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the results as one JSON object.")] = False,
) -> None:
    """Time the hot paths beside NumPy and the other peers that are installed, in about a minute."""
    with user_errors(), deferred_progress_bar() as bar:
        _check_extra()
        from fastrl._bench import comparison
        from fastrl._bench.selection import Selection
        from fastrl._bench.summary import Summary

        saved = None if compare is None else Summary.read(str(as_path("--compare", compare)))
        if save is not None:
            _check_writable(save)
        run = _run(bar, Selection(only))
        summary, changes = Summary.of(run), None
        if save is not None:
            with atomic_write(save) as file:
                file.write(json.dumps(summary.as_json(), indent=2).encode() + b"\n")
        if saved:
            time_again = partial(_time_again, bar)
            changes = comparison.compare(saved.rows, run.timings, time_again)

    result: dict[str, Any] = summary.as_json() | {"missing_peers": run.missing_peers}
    notes = _notes(run)
    if saved and changes is not None:
        differences = comparison.differences(saved.machine, summary.machine)
        notes += [f"The saved run is from {each}." for each in differences] + [_verdict(changes)]
        result["differences"] = differences
        for row in result["rows"]:
            change = changes.get(row["name"])
            row.update(change=change and change.factor, slower=bool(change and change.slower))
    if as_json:
        print_json(result)
    else:
        _print_table(summary, changes)
    for note in notes:
        print(printable(note), file=sys.stderr if as_json else sys.stdout)
    with user_errors():
        if failed := sum((each.who, each.status) == ("fastrl", "failed") for each in run.problems):
            raise ValueError(f"fastrl failed in {failed} of the rows.")
        if changes == {}:
            raise ValueError(f"{printable(str(compare))} has none of the rows that were timed.")
    if any(change.slower for change in (changes or {}).values()):
        raise typer.Exit(1)


def _check_extra() -> None:
    """The advice names the packages, since a user of the wheel has no source folder to install from."""
    if absent := [name for name in EXTRA if not find_spec(name.replace("-", "_"))]:
        raise MissingExtraError(
            f"fastrl bench needs fastrl's bench extra: run pip install {' '.join(absent)}"
        )


class _Probe(Exception):
    pass


def _check_writable(path: str) -> None:
    """Before the minute of timing, and without touching a file that is there."""
    try:
        with atomic_write(as_path("--save", path)):
            raise _Probe
    except _Probe:
        pass
    except OSError as error:
        raise OSError(f"--save: {error}") from None


def _run(bar: Progress, selection: "Selection") -> "Run":
    from fastrl._bench.run import NothingSelected, run_cases

    task = bar.add_task("Timing" if selection.rows is None else "Timing again what looked slower")

    def show(ended: int, works: list[str]) -> None:
        bar.update(task, completed=ended, total=len(works))
        bar.start()

    try:
        run = run_cases(selection, show)
    except NothingSelected:
        raise ValueError(
            f"--only must be part of a row's name, such as {WORDS}, got {selection.word!r}."
        ) from None
    if not run.timings:
        raise ValueError(" ".join(["No row could be timed.", *_notes(run)]))
    return run


def _time_again(bar: Progress, rows: dict[str, str]) -> Any:
    from fastrl._bench.selection import Selection

    return _run(bar, Selection(rows=rows)).timings


def _print_table(summary: "Summary", changes: "dict[str, Change] | None") -> None:
    machine = summary.machine
    print(
        f"{machine.cpu}, SIMD level {machine.simd}; "
        f"fastrl {machine.fastrl}, Python {machine.python}, NumPy {machine.numpy}"
    )
    right = partial(Column, justify="right", no_wrap=True)
    columns: list[Column | str]
    columns = ["Work", right("fastrl"), "Fastest peer", right("Ratio"), right("Noise"), right("Of limit")]
    table = Table(*columns, *[right("Time vs saved")] * (changes is not None), box=None, pad_edge=False)
    for row in summary.rows:
        cells = [row.name, duration(row.seconds), f"{row.peer} {duration(row.seconds * row.ratio)}"]
        cells += [
            times(row.ratio),
            f"±{row.noise:.0%}",
            f"{row.share_of_limit:.0%}" if row.share_of_limit else "",
        ]
        if changes is not None:
            change = changes.get(row.name)
            cells.append(f"{'SLOWER ' * change.slower}{change.factor - 1:+.0%}" if change else "new")
        table.add_row(*cells)
    screen = console()
    screen.width = screen.width if screen.is_terminal else 200  # in a file, each row stays on its line
    screen.print(table)


def _notes(run: "Run") -> list[str]:
    from fastrl._bench.summary import name_of

    notes = [f"{each.who} {each.status} in {name_of(each.work)!r}: {each.detail}" for each in run.problems]
    if run.missing_peers:
        notes.append(f"More peers, which are not installed: pip install {' '.join(run.missing_peers)}")
    return notes


def _verdict(changes: "dict[str, Change]") -> str:
    slower = sum(change.slower for change in changes.values())
    return f"Slower than in the saved run: {slower or 'none'} of {len(changes)} rows."
