"""The score of a level while it grows, at the cost of its newest segment."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastrl._core.levels.simulator import play_on
from fastrl.levels._evaluation import rewards_of
from fastrl.levels._level import SEGMENT_WIDTH, Level, from_tiles
from fastrl.levels._survey import Survey, Trace, by_segment, last_column, survey
from fastrl.levels._terms import Playability, SegmentTerm, Term
from fastrl.levels._tiles import Tiles

_BUDGET = 3000  # failures take most of the time, and nearly all obstacles need far less
_SIGHT = 10  # columns ahead of Mario in which enemies appear


class Draft:
    """Follows a level whose segments are written into `tiles` from the left.

    The player goes on from where it was when the old end came into sight, and cannot undo what it did
    before. So the score is close to that of `evaluate`, whose player can.
    """

    def __init__(self, tiles: Tiles, terms: Sequence[Term]) -> None:
        self._tiles, self._count = tiles, 1
        self._start = 0  # the column at which the current attempt began
        self._saved: bytes | None = None  # its game, at the end of `_trace`
        self._trace: Trace = np.empty((0, 2))  # from the start of the newest segment
        self._played = Survey(from_tiles(tiles.view()), [], [], self._trace, [], [])
        self._terms = terms
        self._scorers = {
            term.name: term._scorer(self._played)
            for term in terms
            if isinstance(term, SegmentTerm) and _can_follow(term)
        }
        self._settled: dict[str, list[float]] = {term.name: [] for term in terms if _is_final(term)}
        self._unsettled = 0.0  # what the newest segment has earned by its play, which the next may change

    def play(self) -> None:
        """Take in one more segment. Nearly all of this runs without the GIL."""
        self._count += 1
        width, played = SEGMENT_WIDTH * self._count, self._played
        parts, unsaved = [self._trace], 0
        tiles = self._tiles[:, : width + 1].copy()
        tiles[:, width] = tiles[:, width - 1]  # for the flagpole, which clears its column
        while (start := self._start) < width:
            trace, won, saved, frames = play_on(
                tiles[:, start:], _BUDGET, self._saved, 16 * (width - start - _SIGHT)
            )
            if start:
                trace[:, 0] += 16 * start
            parts.append(trace)
            if won:
                self._saved, unsaved = saved, len(trace) - frames
                break
            self._saved, self._start = None, max(start + 1, last_column(trace))
            played.restarts.append(self._start)
        trace, previous = np.concatenate(parts), self._count - 2
        traces, playable = by_segment(trace, played.restarts, width, SEGMENT_WIDTH * previous)
        played.segment_traces[previous:], played.segment_playable[previous:] = traces, playable
        self._trace = trace[len(traces[0]) : len(trace) - unsaved]

    def gain(self) -> float:
        """By how much the last `play` has changed the score. Call it once after each."""
        newest = self._count - 1
        gain, self._unsettled = -self._unsettled, 0.0
        for term in self._terms:
            reward = self._reward(term, newest)
            gain += reward
            if term.name in self._settled:
                self._settled[term.name].append(reward)
            elif term.name in self._scorers:
                self._unsettled += reward
                gain += self._reward(term, newest - 1) if newest > 1 else 0
        return gain

    def finish(self, played: Survey) -> dict[str, list[float]]:
        """What `evaluate` gives for the level with one more segment, its last."""
        return {
            term.name: [*self._settled[term.name], self._reward(term, self._count)]
            if term.name in self._settled
            else rewards_of(term, played)
            for term in self._terms
        }

    def _reward(self, term: Term, i: int) -> float:
        if score := self._scorers.get(term.name):
            return term.magnitude * score(i) + 0.0
        window = self._tiles[:, SEGMENT_WIDTH * max(i - max(term.history, 1), 0) : SEGMENT_WIDTH * (i + 1)]
        return rewards_of(term, _PlayedIfNeeded(from_tiles(window.copy())))[-1]


def _can_follow(term: Term) -> bool:
    """A subclass of ours that has `values` of its own cannot."""
    return type(term).values in (SegmentTerm.values, Playability.values)


def _is_final(term: Term) -> bool:
    """Whether a segment's value is known for good once it is placed."""
    return isinstance(term, SegmentTerm) and _can_follow(term) and not term._reads_play


class _PlayedIfNeeded(Survey):
    """Many terms read only the level."""

    def __init__(self, level: Level) -> None:
        vars(self)["level"] = level

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "trace" in vars(self):
            raise AttributeError(f"'Survey' object has no attribute {name!r}")
        vars(self).update(vars(survey(self.level)))
        return getattr(self, name)
