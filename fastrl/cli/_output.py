"""How every command talks: results on standard output, progress and errors on standard error."""

import json
import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from fastrl._util.extras import MissingExtraError


@contextmanager
def user_errors() -> Iterator[None]:
    """Turn a refusal raised in the block into one message and exit status 2."""
    try:
        yield
    except (MemoryError, MissingExtraError, OSError, TypeError, ValueError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(2) from None


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send whatever a user's code prints in the block to standard error, and warnings as one line each."""
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        yield


def console(*, stderr: bool = False) -> Console:
    """A console on which users' text stays text."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def progress_bar() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=console(stderr=True), refresh_per_second=4)


@contextmanager
def deferred_progress_bar() -> Iterator[Progress]:
    """A bar that appears only at its `start()`, so that a refused command prints its message alone."""
    bar = progress_bar()
    try:
        yield bar
    finally:
        if bar.live.is_started:
            bar.stop()


def print_json(result: dict[str, Any]) -> None:
    """One JSON object on standard output, with null for the numbers that JSON cannot hold."""
    print(json.dumps(_finite(result)))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
