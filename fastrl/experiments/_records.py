"""Reading what a run has measured: its metrics.csv and its result.json."""

import csv
import io
import math
from pathlib import Path
from typing import Any

from fastrl._core.checks import as_int, as_real, as_text
from fastrl._util.text import printable, read_text
from fastrl.agents._run.fields import Check
from fastrl.agents._run.folder import METRICS, RESULT, Row
from fastrl.experiments._config import read_json

_MAX_BYTES = 64 << 20
_NEEDED = ("steps", "seconds", "episode_return", "eval_return")
_COUNTS = ("steps", "episodes")


def read_result(folder: Path) -> dict[str, Any] | None:
    """None for a run that has not finished, or that a release without this file wrote."""
    if not (folder / RESULT).exists():
        return None
    content = read_json(folder / RESULT)
    checks: dict[str, Check] = {
        "eval_return": as_real,
        "steps": as_int,
        "seconds": as_real,
        "learner": as_text,
    }
    try:
        return {name: check(name, content.get(name)) for name, check in checks.items()}
    except (TypeError, ValueError) as error:
        raise ValueError(printable(f"{folder / RESULT}: {error}")) from None


def read_metrics(folder: Path) -> list[Row]:
    """The rows by their steps. A spreadsheet may have saved them, and a run may be writing the last."""
    text = read_text(folder / METRICS, max_bytes=_MAX_BYTES)
    lines = text.split("\n")
    start = next((i for i, line in enumerate(lines) if all(name in line.lower() for name in _NEEDED)), 0)
    delimiter = max(",;\t", key=lines[start].count)
    if delimiter == ";":  # where spreadsheets write those, they write decimal commas
        text = text.replace(",", ".")
    text = text.replace("\N{MINUS SIGN}", "-") or "\n"
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    header: list[str] = []
    rows = []
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if reader.line_num <= start or not (header == [] or any(cells)):
                continue
            if not header:
                header = [cell.lower() for cell in cells]
                if missing := [name for name in _NEEDED if header.count(name) != 1]:
                    raise ValueError(f"expected a header with one column {missing[0]!r}.")
            elif len(cells) >= len(header) or reader.line_num < len(lines):
                rows.append(_row(header, cells))
    except (csv.Error, ValueError) as error:
        raise ValueError(printable(f"{folder / METRICS}: line {reader.line_num}: {error}")) from None
    return sorted(rows, key=lambda row: row["steps"])


def _row(header: list[str], cells: list[str]) -> Row:
    if any(cells[len(header) :]):
        raise ValueError(f"expected {len(header)} cells, got {len(cells)}.")
    row: Row = {}
    for name, cell in zip(header, cells + [""] * len(header), strict=False):
        try:
            value = float(cell or "nan")
        except ValueError:
            if name in _NEEDED:
                raise ValueError(f"{name} must be a number such as 1234.5, got {cell!r:.50}.") from None
            continue
        if (name in ("steps", "seconds") and not 0 <= value < math.inf) or (
            name in _NEEDED and math.isinf(value)
        ):
            raise ValueError(f"{name} must be a finite number, got {cell!r:.50}.")
        if name == "steps" and not (cell.removesuffix(".0").isdigit() and value < 1 << 63):
            raise ValueError(f"steps must be a whole number such as 1234, got {cell!r:.50}.")
        row[name] = int(value) if name in _COUNTS and value.is_integer() else value
    return row
