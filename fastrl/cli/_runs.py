"""What the commands that start a run share: their options, their folder in runs/, and how they end."""

import itertools
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from rich.progress import Progress

from fastrl._util.files import as_path
from fastrl.agents import Interrupted
from fastrl.agents._run.checkpoint import Saved
from fastrl.agents._run.run import failed_in_a_run
from fastrl.cli._output import deferred_progress_bar, print_json, stdout_to_stderr, user_errors


def _as_out(text: str) -> Path:
    """`Path("")` would be the current folder."""
    with user_errors():
        return as_path("--out", text)


Out = Annotated[
    Path | None,
    typer.Option(
        parser=_as_out, metavar="DIR", help="Folder for the run's files.", show_default="a new one in runs/"
    ),
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on with the run in --out, or the latest in runs/.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]

Outcome = TypeVar("Outcome")

_RUNS = Path("runs")


def saved_run(
    algorithm: str, subject: str, out: Path | None, fits: Callable[[Path], bool] = Path.is_dir
) -> Saved:
    """The checkpoint in `out`, or in the latest folder of this algorithm and subject that `fits`."""
    saved = Saved(out or latest_folder(f"{algorithm}-{subject}", fits))
    saved.check_algorithm(algorithm)
    return saved


def run_in_folder(
    algorithm: str, subject: str, out: Path | None, work: Callable[[Path, Progress], Outcome]
) -> tuple[Outcome, int]:
    """What `work` gives for a folder and a progress bar, and the exit status, which tells of a signal."""
    with ExitStack() as stack:
        stack.enter_context(stdout_to_stderr())
        out = out or stack.enter_context(_new_folder(f"{algorithm}-{subject}"))
        try:
            return work(out, stack.enter_context(deferred_progress_bar())), 0
        except Interrupted as interrupt:
            return interrupt.result, getattr(interrupt, "code", 130)
        except FloatingPointError as error:
            stack.close()
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from None
        except Exception as error:
            if not failed_in_a_run(error):
                raise
            stack.close()
            traceback.print_exc()
            raise typer.Exit(1) from None


def log(line: str) -> None:
    """A line of progress. A reader that has gone does not end the run."""
    try:
        print(line, file=sys.stderr)
    except OSError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def finish(summary: dict[str, Any] | list[str], out: Path | None, *, status: int, resumable: bool) -> None:
    """Print a run's summary, which is JSON or lines of text, and exit with `status` unless that is 0."""
    if isinstance(summary, dict):
        print_json(summary | {"interrupted": bool(status), "out": str(out)})
    else:
        print(*summary, f"The policy, settings and metrics are in {out}", sep="\n")
        if status and resumable:
            print("To go on, repeat the command with --resume.")
    if status:
        raise typer.Exit(status)


def _stem(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)[:100]


def latest_folder(name: str, fits: Callable[[Path], bool]) -> Path:
    """Of the folders that `_new_folder` made for this name, the one that changed last."""
    pattern = re.compile(rf"{re.escape(_stem(name))}-\d+")
    folders = [path for path in _RUNS.glob("*") if pattern.fullmatch(path.name) and fits(path)]
    if not folders:
        raise FileNotFoundError(
            f"Cannot resume: there is no {_RUNS / _stem(name)}-N that fits. Name the run with --out."
        )
    return max(folders, key=lambda path: path.stat().st_mtime_ns)


@contextmanager
def _new_folder(name: str) -> Iterator[Path]:
    """runs/NAME-1, or the next free number. It is removed again if the run never started."""
    made_runs = not _RUNS.exists()
    _RUNS.mkdir(exist_ok=True)
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (path := _RUNS / f"{_stem(name)}-{number}").mkdir()
            break
    try:
        yield path
    finally:
        with suppress(OSError):
            path.rmdir()
            if made_runs:
                _RUNS.rmdir()
