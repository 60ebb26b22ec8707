"""Writing tables that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain
from numbers import Number

from fastrl._util.files import StrPath, atomic_write

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and their full-width forms


def write_csv(path: StrPath, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a UTF-8 table, which replaces `path` only once it is whole.

    Numbers keep all their digits and None is an empty cell. Text that a spreadsheet would run as a formula
    gets an apostrophe in front.
    """
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
        try:
            writer = csv.writer(text)
            for number, row in enumerate(chain([header], rows)):
                if len(row) != len(header):
                    raise ValueError(f"row {number} must have {len(header)} cells, got {len(row)}.")
                writer.writerow(map(_cell, row))
        finally:
            text.detach()


def _cell(value: object) -> object:
    if value is None or isinstance(value, Number):
        return value
    text = str(value).replace("\0", "")
    runs = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if runs else text
