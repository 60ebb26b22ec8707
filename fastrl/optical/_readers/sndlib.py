"""Reads the XML and the native text of SNDlib, the Survivable Network Design Library."""

import re

from fastrl._core.checks import describe
from fastrl.optical._readers.lengths import as_point, distance
from fastrl.optical._readers.listing import Listing, as_number, node_name, numbered_lines
from fastrl.optical._readers.xml import Records, check_records

_NAME = r"[^\s()]+"
_ENDS = rf"{_NAME}\s*\(\s*(?P<source>{_NAME})\s+(?P<target>{_NAME})\s*\)"
_SECTIONS = {
    "NODES": ("node", re.compile(rf"(?P<id>{_NAME})(?:\s*\(\s*(?P<x>{_NAME})\s+(?P<y>{_NAME})\s*\))?")),
    "LINKS": ("link", re.compile(rf"{_ENDS}[^()]*(?:\([^()]*\))?")),
    "DEMANDS": ("demand", re.compile(rf"{_ENDS}\s*{_NAME}\s+(?P<demandvalue>{_NAME})\s+{_NAME}")),
}


def read_sndlib(records: Records) -> Listing:
    """Links have no lengths of their own: they are the distances between their nodes' coordinates."""
    flat, nodes = _is_flat(records), records["node"]
    points = {}
    if any("x" in fields or "y" in fields for _, fields in nodes):
        for line, fields in nodes:
            point = _field(line, fields, "x"), _field(line, fields, "y")
            place = f'line {line}: unless the file is XML with coordinatesType="pixel", a node'
            points[node_name(fields.get("id", ""))] = point if flat else as_point(place, *point)
    listing = Listing(nodes=[fields.get("id", "") for _, fields in nodes])
    seen = set()
    for line, fields in records["link"]:
        source, target = ends = node_name(fields.get("source", "")), node_name(fields.get("target", ""))
        if ends in seen or (target, source) not in seen:  # directed networks list the way back too
            listing.add(line, source, target, distance(points, *ends, flat=flat) if points else 1)
        seen.add(ends)
    for line, fields in records["demand"]:
        value = _field(line, fields, "demandValue", low=0)
        listing.demands.append((fields.get("source", ""), fields.get("target", ""), value, line))
    return listing


def read_sndlib_native(text: str) -> Listing:
    """Sections such as `NODES (`, with a record on each line up to the closing bracket."""
    records: Records = {"nodes": [], "node": [], "link": [], "demand": []}
    section, depth = "", 0
    for number, line in numbered_lines(text):
        line = re.split(r"\s#", line, maxsplit=1)[0].strip()
        if not depth:
            section = line.partition("(")[0].strip().upper()
            if not re.fullmatch(r"\?.*|\w+\s*\((?:\s*\))?", line):
                raise ValueError(
                    f"line {number}: expected a section such as 'NODES (', got {describe(line)}."
                )
        elif section in _SECTIONS and line != ")":
            kind, pattern = _SECTIONS[section]
            if not (record := pattern.fullmatch(line)):
                raise ValueError(f"line {number}: expected an SNDlib {kind}, got {describe(line)}.")
            records[kind].append((number, {key: value for key, value in record.groupdict().items() if value}))
            check_records(number, kind, len(records[kind]))
        depth += line.count("(") - line.count(")")
    if depth:
        raise ValueError(f"the file ends inside the section {describe(section)}.")
    return read_sndlib(records)


def _is_flat(records: Records) -> bool:
    line, fields = records["nodes"][0] if records["nodes"] else (0, {})
    kind = fields.get("coordinatestype", "geographical").strip().lower()
    if kind not in ("geographical", "pixel"):
        raise ValueError(f"line {line}: coordinatesType must be geographical or pixel, got {describe(kind)}.")
    return kind == "pixel"


def _field(line: int, fields: dict[str, str], key: str, low: float = -1e15) -> float:
    value = as_number(fields.get(key.lower(), ""))
    if isinstance(value, str) or not low <= value <= 1e15:
        raise ValueError(f"line {line}: <{key}> must be a number in [{low:g}, 1e15], got {describe(value)}.")
    return value
