"""Distances between levels and between traces, and the diversity of a set of levels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl import distance
from fastrl._core.checks import as_bool, as_choice, as_int
from fastrl._core.levels.counts import agreements
from fastrl.levels._level import SEGMENT_WIDTH, Level, Levels, as_level, as_levels, check_heights
from fastrl.levels._survey import Trace, as_trace
from fastrl.levels._tiles import AIR

WINDOW = 5
_METRICS = ("hamming", "dtw")
_BLOCK = 1024  # levels whose distances to as many others are held at once


def hamming(a: Level | str, b: Level | str) -> int:
    """The number of cells whose characters differ, in two levels of one size."""
    a, b = as_level("a", a), as_level("b", b)
    _check_comparable("a and b", [a, b], "hamming")
    return distance.hamming(a.tiles, b.tiles)


def dtw(a: Level | str, b: Level | str, *, window: int = WINDOW) -> float:
    """Dynamic time warping over segments with Hamming cost, divided by the larger number of segments.

    A short last segment is padded with air. The numbers of segments may differ by at most `window`.
    """
    a, b, window = as_level("a", a), as_level("b", b), as_int("window", window)
    _check_comparable("a and b", [a, b], "dtw", window)
    first, second = _segments([a])[0], _segments([b])[0]
    return distance.dtw(first, second, **_dtw_options(window)) / max(len(first), len(second))


def trace_divergence(a: Any, b: Any, *, window: int = 10, normalize: bool = False) -> float:
    """Dynamic time warping of two (F, 2) traces with Euclidean cost in tiles, divided by 256.

    Args:
        window: The band's radius, which grows to the difference in length.
        normalize: Divide by 16 times the longer trace's length instead.
    """
    a, b, normalize = as_trace("a", a), as_trace("b", b), as_bool("normalize", normalize)
    value = trace_dtw(a, b, as_int("window", window))
    return value * 16 / max(len(a), len(b)) if normalize else value


def trace_dtw(a: Trace, b: Trace, window: int) -> float:
    return distance.dtw(a, b, window=window, band="symmetric") / 16 / 256


def mean_pairwise_distance(levels: Levels, metric: str = "hamming", *, threads: int | None = None) -> float:
    """The mean of `hamming` or `dtw` over all pairs of `levels`.

    Memory is linear in the number of levels. For Hamming so is time, since it is enough to count how often
    each character occurs in each cell.
    """
    checked, metric = as_levels("levels", levels, at_least=2), as_choice("metric", metric, _METRICS)
    threads = None if threads is None else as_int("threads", threads, 1)
    _check_comparable("levels", checked, metric)
    pairs = len(checked) * (len(checked) - 1) // 2
    if metric == "hamming":
        cells = _cells(checked)
        return (pairs * cells.shape[1] - agreements(cells)) / pairs
    blocks = [
        _segments(group[start : start + _BLOCK])
        for group in _by_length(checked)
        for start in range(0, len(group), _BLOCK)
    ]
    total, options = 0.0, _dtw_options(WINDOW) | {"threads": threads}
    for index, block in enumerate(blocks):
        total += distance.pdist(block, "dtw", **options).sum() / block.shape[1]
        for other in blocks[:index]:
            total += distance.cdist(block, other, "dtw", **options).sum() / max(
                block.shape[1], other.shape[1]
            )
    return float(total / pairs)


def mean_nearest_distance(
    levels: Levels,
    refs: Levels,
    metric: str = "hamming",
    *,
    skip_identical: bool = True,
    threads: int | None = None,
) -> float:
    """The mean over `levels` of the `hamming` or `dtw` distance to the nearest of `refs`.

    References at distance 0 are skipped, unless `skip_identical` is false. A level that has no reference
    left is infinitely far.
    """
    references = References(as_levels("refs", refs), as_choice("metric", metric, _METRICS))
    found = references.nearest(as_levels("levels", levels, at_least=1), skip_identical, threads)
    return float(found.mean())


class References:
    """Reference levels, stacked into arrays once for many nearest-neighbour queries."""

    def __init__(self, levels: Sequence[Level], metric: str) -> None:
        self._metric = metric
        self._shapes = list({level.tiles.shape: level for level in levels}.values())
        _check_comparable("refs", self._shapes, metric, 2 * WINDOW)
        self._to_array = _cells if metric == "hamming" else _segments
        self._groups = [self._to_array(group) for group in _by_length(levels)]

    def nearest(
        self, levels: Sequence[Level], skip_identical: bool, threads: int | None
    ) -> NDArray[np.float64]:
        """A distance for each level, in no particular order."""
        options = {"skip_identical": skip_identical, "threads": threads}
        if self._metric == "dtw":
            options |= _dtw_options(WINDOW)
        found = []
        for group in _by_length(levels):
            _check_comparable("levels", group, self._metric)
            for shape in self._shapes:
                _check_comparable("levels and refs", [group[0], shape], self._metric)
            queries, least = self._to_array(group), np.full(len(group), np.inf)
            for refs in self._groups:
                distances, _ = distance.nearest(queries, refs, self._metric, **options)  # type: ignore[arg-type]
                length = max(queries.shape[1], refs.shape[1]) if self._metric == "dtw" else 1
                least = np.minimum(least, distances / length)
            found.append(least)
        return np.concatenate(found)


def _num_segments(level: Level) -> int:
    return -(-level.width // SEGMENT_WIDTH)


def _by_length(levels: Iterable[Level]) -> Iterator[list[Level]]:
    groups = defaultdict(list)
    for level in levels:
        groups[_num_segments(level)].append(level)
    return iter(groups.values())


def _cells(levels: Sequence[Level]) -> NDArray[np.uint8]:
    return np.array([level.tiles for level in levels]).reshape(len(levels), -1)


def _segments(levels: Sequence[Level]) -> NDArray[np.uint8]:
    """(N, segments, cells), for levels with as many segments as each other."""
    length, height = _num_segments(levels[0]), levels[0].height
    padded = np.full((len(levels), height, length * SEGMENT_WIDTH), AIR, np.uint8)
    for tiles, level in zip(padded, levels, strict=True):
        tiles[:, : level.width] = level.tiles
    rows = padded.view(f"V{SEGMENT_WIDTH}").transpose(0, 2, 1)  # a segment's row moves as one value
    return np.ascontiguousarray(rows).view(np.uint8)


def _dtw_options(window: int) -> dict[str, Any]:
    return {"window": window, "band": "symmetric", "cost": "hamming"}


def _check_comparable(name: str, levels: Sequence[Level], metric: str, window: int = WINDOW) -> None:
    check_heights(name, levels)
    sizes = sorted({level.width if metric == "hamming" else _num_segments(level) for level in levels}) or [0]
    if metric == "hamming" and len(sizes) > 1:
        raise ValueError(
            f"{name} must have one width for the Hamming distance, got {sizes[0]} and {sizes[-1]} columns. "
            f"Crop them with level[:{sizes[0]}]."
        )
    if sizes[-1] - sizes[0] > window:
        raise ValueError(
            f"{name} must differ by at most {window} segments for DTW, got {sizes[0]} and {sizes[-1]}."
        )
