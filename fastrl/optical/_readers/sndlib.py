"""Reads the XML of SNDlib, the Survivable Network Design Library."""

import math
import re
from collections.abc import Sequence
from typing import Any
from xml.sax import ContentHandler, SAXParseException

from defusedxml import DefusedXmlException
from defusedxml.sax import make_parser

from fastrl._core.checks import describe
from fastrl.optical._readers.listing import MAX_NESTING, Listing, as_number, node_name

_EARTH_RADIUS = 6371.0  # km


class _SndlibRecords(ContentHandler):
    """Gathers each node, link and demand as its line and the texts inside it, by element name."""

    def __init__(self, parser: Any) -> None:
        super().__init__()
        self.parser = parser
        self.records: dict[str, list[tuple[int, dict[str, str]]]] = {"node": [], "link": [], "demand": []}
        self.geographical = True
        self.open: list[str] = []
        self.fields: dict[str, str] = {}
        self.text: list[str] = []

    def startElement(self, name: str, attrs: Any) -> None:
        name, line = name.rpartition(":")[2], self.parser.getLineNumber()
        if len(self.open) == MAX_NESTING:
            raise ValueError(f"line {line}: the XML is nested deeper than the limit of {MAX_NESTING} levels.")
        if not self.open and name != "network":
            raise ValueError(f"line {line}: expected an SNDlib <network>, got the element {describe(name)}.")
        if name == "nodes":
            self.geographical = attrs.get("coordinatesType", "geographical") == "geographical"
        elif name in self.records and self.open[-1] == f"{name}s":
            self.fields = {"id": attrs.get("id", "")}
            self.records[name].append((line, self.fields))
        self.open.append(name)
        self.text.clear()

    def characters(self, content: str) -> None:
        self.text.append(content)

    def endElement(self, name: str) -> None:
        self.fields.setdefault(self.open.pop(), "".join(self.text).strip())
        self.text.clear()


def read_sndlib(text: str) -> Listing:
    """Links have no lengths of their own: they are the distances between their nodes' coordinates."""
    parser = make_parser()
    found = _SndlibRecords(parser)
    parser.setContentHandler(found)
    start = text.index("<")
    try:  # the text is decoded already, so the declaration's encoding no longer applies
        parser.feed("\n" * text.count("\n", 0, start) + re.sub(r"\A<\?xml[^>\n]*\?>", "", text[start:]))
        parser.close()
    except DefusedXmlException:
        raise ValueError("XML entities and external references are not allowed.") from None
    except SAXParseException as error:
        raise ValueError(f"line {error.getLineNumber()}: damaged XML: {error.getMessage()}.") from None

    nodes = found.records["node"]
    places = {}
    if any("x" in fields for _, fields in nodes):
        for line, fields in nodes:
            places[node_name(fields["id"])] = _field(line, fields, "x"), _field(line, fields, "y")
    distance = _great_circle if found.geographical else math.dist
    listing = Listing(nodes=[fields["id"] for _, fields in nodes])
    for line, fields in found.records["link"]:
        source, target = fields.get("source", ""), fields.get("target", "")
        placed = source in places and target in places
        listing.add(line, source, target, distance(places[source], places[target]) if placed else 1)
    for line, fields in found.records["demand"]:
        value = _field(line, fields, "demandValue", low=0)
        listing.demands.append((fields.get("source", ""), fields.get("target", ""), value, line))
    return listing


def _field(line: int, fields: dict[str, str], key: str, low: float = -1e15) -> float:
    value = as_number(fields.get(key, ""))
    if isinstance(value, str) or not low <= value <= 1e15:
        raise ValueError(f"line {line}: <{key}> must be a number in [{low:g}, 1e15], got {describe(value)}.")
    return value


def _great_circle(a: Sequence[float], b: Sequence[float]) -> float:
    """Kilometres between two (longitude, latitude) points, by the haversine formula."""
    longitude_a, latitude_a, longitude_b, latitude_b = map(math.radians, (*a, *b))
    north, east = math.sin((latitude_b - latitude_a) / 2), math.sin((longitude_b - longitude_a) / 2)
    haversine = north**2 + math.cos(latitude_a) * math.cos(latitude_b) * east**2
    return 2 * _EARTH_RADIUS * math.asin(math.sqrt(min(max(haversine, 0), 1)))
