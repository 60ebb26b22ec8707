"""Playing a whole level by restarting past each failure, and what that says about each segment."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_floats, describe
from fastrl._core.levels.simulator import split_trace
from fastrl.levels._game import Playthrough, Simulator, as_simulator, status_of
from fastrl.levels._level import SEGMENT_WIDTH, Level, as_level

Trace = NDArray[np.float64]
_FLOAT64 = np.dtype(np.float64)


@dataclass(frozen=True, eq=False)
class Survey:
    """A level and how it played. Reward terms are computed from this.

    Attributes:
        level: The level.
        attempts: The games. The first begins at column 0 and each other at a restart, and each counts its
            x from there.
        restarts: For each attempt that failed, the column at which it ended, rounded up.
        trace: (F, 2) float64; the attempts' traces joined, in the level's pixels.
        segment_traces: For each segment, its part of `trace`, with x counted from its first point. It is
            empty for a segment before the start or past the exit.
        segment_playable: For each segment, whether no restart fell in it.
    """

    level: Level
    attempts: list[Playthrough] = field(repr=False)
    restarts: list[int]
    trace: Trace = field(repr=False)
    segment_traces: list[Trace] = field(repr=False)
    segment_playable: list[bool]

    @property
    def playable(self) -> bool:
        """What `is_playable` says."""
        return self.attempts[0].status == "WIN"


def survey(level: Level | str, *, simulator: Simulator | None = None) -> Survey:
    """Play `level`, and after each failure play what lies to the right of it as a new level.

    Args:
        level: A level or its text.
        simulator: Plays one attempt: a function from a `Level` to a `Playthrough`. By default, `play`.
    """
    level, simulator = as_level("level", level), as_simulator(simulator)
    attempts, traces, restarts, offset = [], [], [], 0
    while True:
        attempt = simulator(level[offset:])
        won, trace = status_of(attempt) == "WIN", as_trace("The simulator's trace", attempt.trace)
        attempts.append(attempt)
        traces.append(np.add(trace, (16 * offset, 0)))
        if won:
            break
        offset += max(1, last_column(trace))
        restarts.append(offset)
        if offset >= level.width - 1:
            break
    trace = np.concatenate(traces)
    return Survey(level, attempts, restarts, trace, *by_segment(trace, restarts, level.width))


def as_survey(value: object) -> Survey:
    if not isinstance(value, Survey):
        raise TypeError(f"survey must be a Survey, as survey(level) returns, got {describe(value)}.")
    return value


def as_trace(name: str, value: object) -> Trace:
    trace = np.asarray(as_floats(name, value, _FLOAT64), np.float64)
    if not trace.size:
        return trace.reshape(0, 2)
    if trace.ndim != 2 or trace.shape[1] != 2:
        raise ValueError(f"{name} must have shape (F, 2), got {trace.shape}.")
    if not np.isfinite(trace).all():
        raise ValueError(f"{name} must be finite, got NaN or infinity.")
    return trace


def last_column(trace: Trace) -> int:
    return math.ceil(trace.item(-1, 0) / 16) if len(trace) else 0


def by_segment(
    trace: Trace, restarts: list[int], width: int, left: int = 0
) -> tuple[list[Trace], list[bool]]:
    """Each segment from column `left` on takes points until one is past it, and at most a restart each."""
    end = last_column(trace)
    boundaries = [min(start + SEGMENT_WIDTH, end) for start in range(left, width, SEGMENT_WIDTH)]
    pieces, playable, blamed = (
        split_trace(np.ascontiguousarray(trace), boundaries),
        [],
        bisect_left(restarts, left),
    )
    for boundary, piece in zip(boundaries, pieces, strict=True):
        failures = min(len(piece), bisect_left(restarts, boundary) - blamed)
        playable.append(failures == 0)
        blamed += failures
    return pieces, playable
