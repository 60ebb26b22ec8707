"""The folders under runs/, for a command that is given no --out."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_RUNS = Path("runs")


def _stem(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)[:100]


def latest_folder(name: str) -> Path:
    """Of the folders that `new_folder` made for this name, the one that changed last."""
    pattern = re.compile(rf"{re.escape(_stem(name))}-\d+")
    folders = [path for path in _RUNS.glob("*") if pattern.fullmatch(path.name) and path.is_dir()]
    if not folders:
        raise FileNotFoundError(
            f"Cannot resume: there is no {_RUNS / _stem(name)}-N. Name the run with --out."
        )
    return max(folders, key=lambda path: path.stat().st_mtime_ns)


@contextmanager
def new_folder(name: str) -> Iterator[Path]:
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
