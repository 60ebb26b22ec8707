"""Reward terms. Each gives a value for every segment after the first, which is given and not generated."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_int, as_real, as_text, describe
from fastrl.levels._level import SEGMENT_WIDTH
from fastrl.levels._metrics import trace_dtw
from fastrl.levels._patterns import Floats, Patterns, as_size
from fastrl.levels._survey import Survey, as_survey

Indices = NDArray[np.intp]
_count = partial(as_int, low=1, high=1000)


@dataclass(frozen=True)
class Term(ABC):
    """The base of reward terms. For one of your own, define `values`, and `history` if it looks back.

    Attributes:
        magnitude: Multiplies the values.
        name: The term's key in the rewards; by default the name of its class.
    """

    magnitude: float = 1.0
    _: KW_ONLY
    name: str = ""

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name") or cls.__name__

    def __post_init__(self) -> None:
        name = as_text("name", self.name) or type(self).name
        self._set(magnitude=as_real("magnitude", self.magnitude), name=name)

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    @property
    def history(self) -> int:
        """How many earlier segments a value depends on."""
        return 1

    @abstractmethod
    def values(self, survey: Survey) -> ArrayLike:
        """A number for each segment after the first, before `magnitude`."""


@dataclass(frozen=True)
class Playability(Term):
    """-1 for a segment in which the player had to restart, and otherwise 0."""

    def values(self, survey: Survey) -> Sequence[float]:
        return [0.0 if playable else -1.0 for playable in as_survey(survey).segment_playable[1:]]


@dataclass(frozen=True, kw_only=True)
class _HistoryTerm(Term):
    """A term that compares each segment with the `n` before it."""

    n: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(n=_count("n", self.n))

    @property
    def history(self) -> int:
        return self.n

    def _pairs(self, survey: Survey) -> tuple[Indices, Indices]:
        """Each segment i, with each k for which it is compared with segment i - k."""
        i, k = _lags(survey, SEGMENT_WIDTH, self.n)
        return i[k > 0], k[k > 0]


@dataclass(frozen=True, kw_only=True)
class _NoveltyTerm(_HistoryTerm):
    goal: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(goal=_goal(self.goal))

    def _novelty(self, survey: Survey, i: Indices, k: Indices, divergences: Floats) -> Floats:
        """Nearness of each divergence to the goal, with a cap that falls the further back the segment is."""
        caps = 1 - k / (self.n + 1)
        return _ratio(survey, i, np.minimum(caps, 1 - abs(divergences - self.goal) / self.goal), caps)


@dataclass(frozen=True, kw_only=True)
class LevelSACN(_NoveltyTerm):
    """At most 1, when the segment's `pattern_js` from each of the `n` before it is near `goal`."""

    goal: float = 0.14
    size: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(size=as_size(self.size))

    def values(self, survey: Survey) -> Floats:
        patterns, (i, k) = Patterns([as_survey(survey).level], self.size), self._pairs(survey)
        pieces = patterns.pieces(SEGMENT_WIDTH * i), patterns.pieces(SEGMENT_WIDTH * (i - k))
        return self._novelty(survey, i, k, patterns.js(*pieces))


@dataclass(frozen=True, kw_only=True)
class GameplaySACN(_NoveltyTerm):
    """At most 1, when the segment's `trace_divergence` from each of the `n` before it is near `goal`.

    Segments that Mario never entered are left out, and get 0.
    """

    goal: float = 0.30
    window: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(window=as_int("window", self.window))

    def values(self, survey: Survey) -> Floats:
        traces, (i, k) = as_survey(survey).segment_traces, self._pairs(survey)
        entered = np.array([len(trace) > 0 for trace in traces])
        both = entered[i] & entered[i - k]
        i, k = i[both], k[both]
        pairs = zip(i.tolist(), (i - k).tolist(), strict=True)
        divergences = [trace_dtw(traces[a], traces[b], self.window) for a, b in pairs]
        return self._novelty(survey, i, k, np.array(divergences))


@dataclass(frozen=True, kw_only=True)
class Fun(Term):
    """Minus the squared distance from `band` of the segment's mean pattern KL from windows behind it.

    The windows begin 0 to `windows` times `stride` columns back, so the first is the segment itself. As in
    published scores, each KL is normalised for the patterns of all the segment's windows so far.
    """

    windows: int = 3
    stride: int = 8
    band: tuple[float, float] = (0.26, 0.94)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.band, tuple | list) and len(self.band) == 2):
            raise TypeError(f"band must be a pair (low, high), got {describe(self.band)}.")
        low = as_real("band[0]", self.band[0])
        self._set(band=(low, as_real("band[1]", self.band[1], low)))
        self._set(windows=_count("windows", self.windows), stride=_count("stride", self.stride))

    @property
    def history(self) -> int:
        return -(-self.windows * self.stride // SEGMENT_WIDTH)

    def values(self, survey: Survey) -> Floats:
        patterns, (i, k) = (
            Patterns([as_survey(survey).level], 2),
            _lags(survey, self.stride, self.windows),
        )
        kl = patterns.kl(
            patterns.pieces(SEGMENT_WIDTH * i), patterns.pieces(SEGMENT_WIDTH * i - k * self.stride)
        )
        return _band_penalty(_mean(survey, i, kl), *self.band)


@dataclass(frozen=True, kw_only=True)
class HistoricalDeviation(_HistoryTerm):
    """The mean of the `m` smallest pattern KLs between the segment and the `n` before it.

    As in published scores, each KL is normalised for the patterns of all segments so far.
    """

    n: int = 10
    m: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(m=_count("m", self.m))

    def values(self, survey: Survey) -> Floats:
        patterns, (i, k) = Patterns([as_survey(survey).level], 2), self._pairs(survey)
        pieces = patterns.pieces(SEGMENT_WIDTH * i), patterns.pieces(SEGMENT_WIDTH * (i - k))
        kl = patterns.kl(*pieces, known=patterns.cumulative_distinct(i))
        ascending = kl[np.lexsort((kl, i))]
        return _mean(survey, i[k <= self.m], ascending[k <= self.m])


@dataclass(frozen=True, kw_only=True)
class MeanDivergenceFun(_HistoryTerm):
    """Minus the squared distance, from a band around `goal`, of the segment's mean `pattern_js` from windows.

    The windows lie every `stride` columns within the `n` segments before it. The band is `Fun`'s, times
    `goal` / 0.6.
    """

    goal: float = 0.14
    stride: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(goal=_goal(self.goal), stride=_count("stride", self.stride))

    def values(self, survey: Survey) -> Floats:
        segments = np.arange(1, len(as_survey(survey).segment_traces))
        oldest = SEGMENT_WIDTH * np.maximum(segments - self.n, 0)
        starts = np.add.outer(oldest, np.arange(0, SEGMENT_WIDTH * min(self.n, len(segments)), self.stride))
        inside = starts <= SEGMENT_WIDTH * (segments[:, None] - 1)
        patterns, i = Patterns([survey.level], 2), 1 + inside.nonzero()[0]
        js = patterns.js(patterns.pieces(SEGMENT_WIDTH * i), patterns.pieces(starts[inside]))
        return _band_penalty(_mean(survey, i, js), 0.26 * self.goal / 0.6, 0.94 * self.goal / 0.6)


def _goal(goal: float) -> float:
    if (goal := as_real("goal", goal)) <= 0:
        raise ValueError(f"goal must be above 0, got {goal}.")
    return goal


def _lags(survey: Survey, stride: int, max_lag: int) -> tuple[Indices, Indices]:
    """Each segment i after the first, with each k from 0 to `most` for which k strides back is inside."""
    starts = SEGMENT_WIDTH * np.arange(1, len(survey.segment_traces))
    i, k = (np.subtract.outer(starts, stride * np.arange(max_lag + 1)) >= 0).nonzero()
    return i + 1, k


def _ratio(survey: Survey, i: Indices, numerators: Floats, denominators: Floats) -> Floats:
    """For each segment after the first, the ratio of two sums over its entries in `i`; 0 if it has none."""
    top, bottom = (
        np.bincount(i, values, len(survey.segment_traces))[1:] for values in (numerators, denominators)
    )
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)


def _mean(survey: Survey, i: Indices, values: Floats) -> Floats:
    return _ratio(survey, i, values, np.ones(len(i)))


def _band_penalty(values: Floats, low: float, high: float) -> Floats:
    return -np.square(values - values.clip(low, high))
