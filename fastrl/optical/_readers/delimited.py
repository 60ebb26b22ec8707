"""Splits text into cells at semicolons, tabs, commas or spaces."""

import csv
import re

from fastrl.optical._readers.listing import MAX_COLUMNS, MAX_NODES, Row, add_row, is_number, numbered_lines

_COMMENT = re.compile(r"(?<=\d)\s*(?:#|//)|\s(?:#|//)(?!\d)")
_DECIMAL_COMMA = re.compile(r"[\d.]+,(?:\d\d?|\d{4,}|\d+[eE][-+]?\d+)")  # 1,234 alone could be a thousand
_SPACED = re.compile(r"\d{1,3}(?:[\xa0\u202f]\d{3})+(?:[.,]\d+)?")
_POINT_OR_THOUSAND = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_GROUPED = re.compile(r"(?:\d+|\d{1,3}(?:\.\d{3})+)(?:,\d+(?:[eE][-+]?\d+)?)?")


def split_rows(text: str) -> list[Row]:
    """Without blank rows, comments, padding, or empty cells at a row's end."""
    lines: list[Row] = []
    for number, line in numbered_lines(re.sub(r"(?m)^[ \t,;\"]+$|\Asep=.$", "", text)):
        add_row(lines, number, _COMMENT.split(line, maxsplit=1))
    sample = [parts[0] for _, parts in lines[:20]]
    delimiter = max(";\t, ", key=lambda each: sum(_likeness(line, each) for line in sample))
    rows = []
    for number, parts in lines:
        cells = _split(parts[0], delimiter)
        if len(cells) >= MAX_COLUMNS:
            raise ValueError(
                f"line {number}: a network may have at most {MAX_NODES} nodes, got {len(cells):,} cells."
            )
        if cells:
            rows.append(
                (number, ["".join(cell.split()) if _SPACED.fullmatch(cell) else cell for cell in cells])
            )
    if any(_DECIMAL_COMMA.fullmatch(cell) for _, cells in rows for cell in cells):
        return [(number, [_with_decimal_point(cell) for cell in cells]) for number, cells in rows]
    if delimiter == ";":
        _check_decimal_points(rows)
    return rows


def _check_decimal_points(rows: list[Row]) -> None:
    """Where spreadsheets write semicolons, they write a thousand as 1.000."""
    pointed = [(number, cell) for number, cells in rows for cell in cells if "." in cell and is_number(cell)]
    if pointed and all(_POINT_OR_THOUSAND.fullmatch(cell) for _, cell in pointed):
        number, cell = pointed[0]
        raise ValueError(
            f"line {number}: the point in {cell} could mark thousands or decimals. "
            f"Write {cell.replace('.', '')} or {cell}0."
        )


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    cells = [
        cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]
    while cells and not cells[-1]:
        del cells[-1]
    return cells


def _likeness(line: str, delimiter: str) -> int:
    """How much the line looks like a link, when it is split there."""
    cells = _split(line, delimiter)
    if delimiter == " " and any(re.search("[,;]", end) and not _GROUPED.fullmatch(end) for end in cells[:2]):
        return 0
    return (len(cells) > 1) + any(cell[:1].isdigit() or cell.startswith("{") for cell in cells[2:])


def _with_decimal_point(cell: str) -> str:
    return cell.replace(".", "").replace(",", ".") if _GROUPED.fullmatch(cell) else cell
