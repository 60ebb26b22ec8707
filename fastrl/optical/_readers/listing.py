"""What the readers hand to `Topology`, which checks the network itself, and the limits on its size."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

MAX_BYTES = 8_000_000
MAX_NESTING = 32
MAX_NODES = 500
MAX_LINKS = 8_000  # the core counts links, and their ends, in 16 bits

_LENGTH_KEYS = ("distance", "length", "weight")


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
        if len(self.links) == MAX_LINKS:
            raise ValueError(f"line {line}: a network may have at most {MAX_LINKS:,} links.")
        self.links.append((source, target, length))
        self.lines.append(line)


def node_name(value: object) -> str:
    """An accent reads the same whether it was stored with its letter or after it."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return unicodedata.normalize("NFC", text.strip())


def links_with_lengths(
    edges: Sequence[tuple[Any, Any, Mapping[str, Any]]], key: str | None = None
) -> list[tuple[Any, Any, Any]]:
    """Triples from edges with attributes. Where no edge has a length, each is 1."""
    key = key or next((key for key in _LENGTH_KEYS if any(key in edge[2] for edge in edges)), None)
    links = [(source, target, 1 if key is None else data.get(key)) for source, target, data in edges]
    return [(a, b, as_number(length) if isinstance(length, str) else length) for a, b, length in links]


def as_number(text: str) -> float | str:
    """The number, or else the text, which the caller's error then quotes."""
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return text


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    number, position = 1, 0
    for line in re.finditer(r"\S.*", text):
        number += text.count("\n", position, line.start())
        position = line.start()
        yield number, line[0].rstrip()
