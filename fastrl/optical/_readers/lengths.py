"""Finds the lengths of links: in an attribute or a column, or from the coordinates of their ends."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from fastrl._core.checks import describe
from fastrl.optical._readers.listing import as_number, node_name

Attributes = Mapping[Any, Any]
Point = tuple[float, float]

LENGTH_NAMES = "distance, length, dist, km or weight"

_EARTH_RADIUS = 6371.0  # km
_LENGTH_WORDS = (
    "distance",
    "length",
    "dist",
    "len",
    "km",
    "kilometres",
    "kilometers",
    "weight",
)  # best first
_WITH_UNIT = re.compile(r"\s*\d[\d.,]*\s*(?:km|m|mi|miles)\s*", re.IGNORECASE)
_QUALIFIERS = {"link", "edge", "fibre", "fiber", "in", "m", "mi", "miles"}
_NOT_LENGTHS = {
    "id",
    "key",
    "label",
    "source",
    "target",
    "LinkLabel",
    "LinkNote",
    "LinkSpeed",
    "LinkSpeedRaw",
}


def words(name: object) -> list[str]:
    """ "Length (km)", "length_km" and "lengthKm" all give "length" and "km"."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold())


def length_name(names: Iterable[Any]) -> Any:
    """Which of some attributes or column headings is the length, or None."""
    ranked = []
    for name in names:
        parts = words(name)
        if (known := set(parts) - _QUALIFIERS) and known.issubset(_LENGTH_WORDS):
            ranked.append(((min(map(_LENGTH_WORDS.index, known)), len(parts)), name))
    top = min((rank for rank, _ in ranked), default=None)
    best = [name for rank, name in ranked if rank == top]
    if len(best) > 1:
        raise ValueError(f"expected one length for each link, got {describe(best)}.")
    return best[0] if best else None


def links_with_lengths(
    edges: Sequence[tuple[Any, Any, Attributes]],
    nodes: Iterable[tuple[Any, Attributes]],
    key: str | None = None,
) -> list[tuple[Any, Any, Any]]:
    """Triples from edges with attributes. Without lengths, they are great circles, or else all 1."""
    key = key or length_name(dict.fromkeys(name for *_, data in edges for name in data))
    if key is not None:
        return [(source, target, _value(data.get(key))) for source, target, data in edges]
    numeric = {name: None for *_, data in edges for name, value in data.items() if _could_be_length(value)}
    if unknown := [name for name in numeric if name not in _NOT_LENGTHS]:
        raise ValueError(
            f"expected the links' length under {LENGTH_NAMES}, got only the numeric attributes "
            f"{describe(unknown)}. Rename the length, or pass it to Topology.from_networkx as length=."
        )
    coordinates = {node_name(node): _coordinates(data) for node, data in nodes}
    if all(point == (None, None) for point in coordinates.values()):
        return [(source, target, 1) for source, target, _ in edges]
    points = {node: as_point(f"node {describe(node)}", *point) for node, point in coordinates.items()}
    return [(a, b, distance(points, a, b)) for a, b, _ in edges]


def as_point(place: str, longitude: Any, latitude: Any) -> Point:
    for name, value, limit in (("longitude", longitude, 360), ("latitude", latitude, 90)):
        if not (_is_number(value) and abs(value) <= limit):
            raise ValueError(
                f"{place} must have a {name} in [-{limit}, {limit}], got {describe(value)}. The links "
                "have no lengths, so these come from the nodes' coordinates."
            )
    return longitude, latitude


def distance(points: Mapping[str, Point], source: object, target: object, *, flat: bool = False) -> float:
    """NaN if an end is not a node, which `Topology` then reports."""
    a, b = (points.get(node_name(end), (math.nan, math.nan)) for end in (source, target))
    return math.dist(a, b) if flat else _great_circle(a, b)


def _great_circle(a: Point, b: Point) -> float:
    """Kilometres between two (longitude, latitude) points, by the haversine formula."""
    longitude_a, latitude_a, longitude_b, latitude_b = map(math.radians, (*a, *b))
    north, east = math.sin((latitude_b - latitude_a) / 2), math.sin((longitude_b - longitude_a) / 2)
    haversine = north**2 + math.cos(latitude_a) * math.cos(latitude_b) * east**2
    return 2 * _EARTH_RADIUS * math.asin(math.sqrt(min(max(haversine, 0), 1)))


def _coordinates(data: Attributes) -> tuple[Any, Any]:
    named = {str(name).casefold(): value for name, value in data.items()}
    longitude = next((named[name] for name in ("longitude", "lon", "lng", "long") if name in named), None)
    return _value(longitude), _value(named.get("latitude", named.get("lat")))


def _could_be_length(value: object) -> bool:
    """A number, also with a unit, as a list of spans, or under a length's name in a nested object."""
    if isinstance(value, Mapping):
        return any(length_name([name]) for name in value)
    if isinstance(value, list | tuple):
        return any(map(_is_number, value))
    return _is_number(_value(value)) or (isinstance(value, str) and bool(_WITH_UNIT.fullmatch(value)))


def _value(attribute: object) -> Any:
    return as_number(attribute) if isinstance(attribute, str) else attribute


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
