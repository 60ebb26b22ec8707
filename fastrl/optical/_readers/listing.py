"""What the readers hand to `Topology`, which checks the network itself, and the limits on its size."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

MAX_BYTES = 8_000_000
MAX_LINE = 100_000
MAX_NESTING = 32
MAX_NODES = 500
MAX_LINKS = 8_000  # the core counts links, and their ends, in 16 bits
MAX_COLUMNS = MAX_NODES + 2  # of a matrix with labels, and one more to show that a row has too many

SPREADSHEET_ERROR = r"#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|VALUE)!)"

Row = tuple[int, list[str]]  # a line's number and its cells


@dataclass
class Listing:
    """What a file says, with the line of each link and demand where the format has lines."""

    links: list[tuple[Any, Any, Any]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    nodes: Sequence[object] | None = None
    directed: bool = False
    demands: list[tuple[str, str, float, int]] = field(default_factory=list)
    miscount: str | None = None  # reported last, since a faulty link that explains it is the better message

    def add(self, line: int, source: object, target: object, length: object) -> None:
        check_count(f"line {line}: ", "link", len(self.links) + 1)
        self.links.append((source, target, length))
        self.lines.append(line)


def node_name(value: object) -> str:
    """An accent reads the same whether it was stored with its letter or after it."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return unicodedata.normalize("NFC", text.strip())


def check_count(place: str, what: str, count: int) -> None:
    """`what` is "node" or "link"."""
    limit = MAX_NODES if what == "node" else MAX_LINKS
    if count > limit:
        raise ValueError(f"{place}a network may have at most {limit:,} {what}s, got more.")


def add_row(rows: list[Row], line: int, cells: list[str]) -> None:
    check_count(f"line {line}: ", "link", len(rows) - 100)  # with room for titles, counts and a header
    if sum(map(len, cells)) > MAX_LINE:
        raise ValueError(f"line {line}: a row may have at most {MAX_LINE:,} characters.")
    rows.append((line, cells))


def as_number(text: str) -> float | str:
    """The number, or else the text, which the caller's error then quotes."""
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return text


def is_number(text: str) -> bool:
    """Written in digits: "Nan" is a town."""
    return isinstance(as_number(text), float) and not text.isalpha()


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    number, position = 1, 0
    for line in re.finditer(r"^[^\S\n]*\S.*", text, re.MULTILINE):
        number += text.count("\n", position, line.start())
        position = line.start()
        yield number, line[0].rstrip()
