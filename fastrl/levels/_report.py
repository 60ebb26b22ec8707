"""The work of `fastrl levels`: scoring files of levels in parallel, and writing the results to a folder."""

import os
import re
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fastrl._core.cores import usable_cores
from fastrl._util.csv import write_csv
from fastrl.levels._evaluation import PRESETS, evaluate
from fastrl.levels._files import read_levels
from fastrl.levels._game import play
from fastrl.levels._level import SEGMENT_WIDTH, Level
from fastrl.levels._metrics import mean_pairwise_distance
from fastrl.levels._picture import save_picture
from fastrl.levels._survey import survey
from fastrl.parallel import WorkerPool

MAX_LEVELS_FOR_DTW = 5000  # DTW is the one metric that needs every pair
SUFFIXES = (".lvl", ".lvls", ".txt")  # of the files that are read in a folder
_LEVELS_PER_WORKER = 50  # fewer do not amortise a process's start-up


@dataclass
class Entry:
    """A level of a file, or a file that could not be read, with its scores, its error or both."""

    file: str
    index: int | None  # None where the file has no other level
    level: Level | None = None
    error: str | None = None
    picture: Path | None = None
    scores: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.file if self.index is None else f"{self.file}#{self.index}"

    def record(self) -> dict[str, Any]:
        picture = str(self.picture) if self.picture else None
        return {
            "file": self.file,
            "index": self.index or 0,
            **self.scores,
            "picture": picture,
            "error": self.error,
        }


def read_entries(path: str, unknown: str) -> list[Entry]:
    """The levels of a file, or of a folder's level files in order of name."""
    try:
        files = _level_files(path) if os.path.isdir(path) else [path]
    except OSError as error:
        return [Entry(path, None, error=str(error))]
    return [entry for file in files for entry in _read_file(file, unknown)]


def _level_files(folder: str) -> list[str]:
    """Hidden files are left out: editors and macOS put theirs beside a file, with its suffix."""
    names = [name for name in os.listdir(folder) if name.lower().endswith(SUFFIXES) and name[0] != "."]
    paths = [os.path.join(folder, name) for name in sorted(names)]
    if files := [path for path in paths if not os.path.isdir(path)]:
        return files
    raise FileNotFoundError(f"{folder}: expected levels, got a folder with no {', '.join(SUFFIXES)} files.")


def _read_file(file: str, unknown: str) -> list[Entry]:
    try:
        found = read_levels(file, unknown=unknown, return_errors=True)
    except (OSError, ValueError) as error:
        return [Entry(file, None, error=str(error))]
    entries = [Entry(file, index if len(found) > 1 else None) for index in range(len(found))]
    for entry, level in zip(entries, found, strict=True):
        entry.level, entry.error = (level, None) if isinstance(level, Level) else (None, str(level))
    return entries


def name_pictures(entries: Sequence[Entry], folder: Path) -> None:
    """After each level's file, and unique even where the file system ignores case."""
    uses: dict[str, int] = {}
    for entry in entries:
        stem = re.sub(r"[^\w-]+", "_", Path(entry.file).stem)[:50]
        stem += "" if entry.index is None else f"-{entry.index}"
        count = uses[stem.casefold()] = uses.get(stem.casefold(), 0) + 1
        entry.picture = folder / (f"{stem}.png" if count == 1 else f"{stem}.{count}.png")


def score_entries(
    entries: Sequence[Entry], preset: str, budget: int, workers: int | None
) -> Generator[Entry, None, None]:
    """Fill in each entry's scores or error, and yield it."""
    if workers is None:
        workers = min(usable_cores(), 1 + len(entries) // _LEVELS_PER_WORKER)
    workers = min(workers, len(entries))
    waiting: deque[tuple[Entry, Future[Any]]] = deque()
    with WorkerPool(lambda: partial(_score, preset, budget), workers) as pool:
        for entry in entries:
            waiting.append((entry, pool.submit(entry.level, entry.picture)))
            while waiting and waiting[0][1].done():
                yield _with_result(*waiting.popleft())
        while waiting:
            yield _with_result(*waiting.popleft())


def _with_result(entry: Entry, future: Future[Any]) -> Entry:
    try:
        entry.scores, problem = future.result()
    except Exception as error:
        problem = str(error)
    if problem is not None:
        entry.error, entry.picture = f"{entry.name}: {problem}", None
    return entry


def _score(preset: str, budget: int, level: Level, picture: Path | None) -> tuple[dict[str, Any], str | None]:
    """The level's scores, and why its picture is missing, if it is."""
    played = survey(level, simulator=partial(play, budget=budget))
    rewards, failure, problem = evaluate(played, preset), played.attempts[0].failure, None
    if picture is not None:
        try:
            save_picture(played, picture)
        except Exception as error:
            problem = f"its picture was not written: {error}"
    scores = {
        "height": level.height,
        "width": level.width,
        "playable": played.playable,
        "failure": {"column": failure.column, "reason": failure.reason} if failure else None,
        "score": sum(map(sum, rewards.values()), 0.0),
        "rewards": rewards,
        "segment_playable": played.segment_playable,
    }
    return scores, problem


def summarise(scored: Sequence[Entry]) -> dict[str, Any]:
    return {
        "count": len(scored),
        "playable": sum(entry.scores["playable"] for entry in scored),
        "mean_score": sum(entry.scores["score"] for entry in scored) / len(scored),
        "diversity": _diversity([entry.level for entry in scored if entry.level]),
    }


def _diversity(levels: list[Level]) -> dict[str, Any] | None:
    """Mean pairwise distances over the bottom left part that all the levels have."""
    if len(levels) < 2:
        return None
    height, width = min(level.height for level in levels), min(level.width for level in levels)
    parts = [level[-height:, :width] for level in levels]
    return {
        "height": height,
        "width": width,
        "hamming": mean_pairwise_distance(parts),
        "dtw": mean_pairwise_distance(parts, "dtw") if len(parts) <= MAX_LEVELS_FOR_DTW else None,
    }


def write_tables(entries: Sequence[Entry], preset: str, folder: Path) -> None:
    terms = [term.name for term in PRESETS[preset]]
    columns = ["file", "index", "height", "width", "playable", "failure_column", "failure_reason", "score"]
    columns += [*terms, "picture", "error"]
    write_csv(folder / "levels.csv", columns, ([*map(_cells(entry).get, columns)] for entry in entries))
    columns = ["file", "index", "segment", "column", "playable", *terms]
    write_csv(folder / "segments.csv", columns, (row for entry in entries for row in _segment_rows(entry)))


def _cells(entry: Entry) -> dict[str, Any]:
    cells = entry.record()
    cells |= {f"failure_{key}": value for key, value in (cells.get("failure") or {}).items()}
    return cells | {term: sum(values, 0.0) for term, values in cells.get("rewards", {}).items()}


def _segment_rows(entry: Entry) -> Iterator[list[Any]]:
    for segment, playable in enumerate(entry.scores.get("segment_playable", ())):
        rewards = [values[segment - 1] if segment else None for values in entry.scores["rewards"].values()]
        yield [entry.file, entry.index or 0, segment, SEGMENT_WIDTH * segment, playable, *rewards]
