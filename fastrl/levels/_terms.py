"""Reward terms. Each gives a value for every segment after the first, which is given and not generated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_int, as_real, as_text, describe
from fastrl._core.levels.counts import Patterns
from fastrl.levels._level import SEGMENT_WIDTH
from fastrl.levels._metrics import trace_dtw
from fastrl.levels._patterns import Piece, as_size, kl
from fastrl.levels._survey import Survey, as_survey

Scorer: TypeAlias = Callable[[int], float]  # from a segment's index to its value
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
class SegmentTerm(Term):
    """A term that scores one segment at a time, and so can follow a level as it grows."""

    _reads_play = False

    def values(self, survey: Survey) -> NDArray[np.float64] | Sequence[float]:
        score = self._scorer(as_survey(survey))
        return np.array([score(i) for i in range(1, len(survey.segment_playable))], np.float64)

    @abstractmethod
    def _scorer(self, survey: Survey) -> Scorer:
        """For segment i, it reads nothing of `survey` to the right of that segment."""


@dataclass(frozen=True)
class Playability(SegmentTerm):
    """-1 for a segment in which the player had to restart, and otherwise 0."""

    _reads_play = True

    def values(self, survey: Survey) -> Sequence[float]:
        return list(map(float, super().values(survey)))

    def _scorer(self, survey: Survey) -> Scorer:
        return lambda i: 0.0 if survey.segment_playable[i] else -1.0


@dataclass(frozen=True, kw_only=True)
class _HistoryTerm(SegmentTerm):
    """A term that compares each segment with the `n` before it."""

    n: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(n=_count("n", self.n))

    @property
    def history(self) -> int:
        return self.n

    def _lags(self, i: int) -> range:
        """Each k for which segment i is compared with segment i - k."""
        return range(1, min(i, self.n) + 1)


@dataclass(frozen=True, kw_only=True)
class _NoveltyTerm(_HistoryTerm):
    goal: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(goal=_goal(self.goal))

    def _novelty(self, divergences: Mapping[int, float]) -> float:
        """Nearness of each lag's divergence to the goal, with a cap that falls as the lag grows."""
        total = caps = 0.0
        for k, divergence in divergences.items():
            cap, nearness = 1 - k / (self.n + 1), 1 - abs(divergence - self.goal) / self.goal
            total += nearness if nearness < cap else cap
            caps += cap
        return total / caps if caps else 0.0


@dataclass(frozen=True, kw_only=True)
class LevelSACN(_NoveltyTerm):
    """At most 1, when the segment's `pattern_js` from each of the `n` before it is near `goal`."""

    goal: float = 0.14
    size: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(size=as_size(self.size))

    def _scorer(self, survey: Survey) -> Scorer:
        patterns = Patterns([survey.level.tiles], self.size)

        def score(i: int) -> float:
            own = _segment(patterns, i)
            return self._novelty(
                {k: patterns.divergence(own, _segment(patterns, i - k)) for k in self._lags(i)}
            )

        return score


@dataclass(frozen=True, kw_only=True)
class GameplaySACN(_NoveltyTerm):
    """At most 1, when the segment's `trace_divergence` from each of the `n` before it is near `goal`.

    Segments that Mario never entered are left out, and get 0.
    """

    goal: float = 0.30
    window: int = 10
    _reads_play = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(window=as_int("window", self.window))

    def _scorer(self, survey: Survey) -> Scorer:
        traces = survey.segment_traces

        def score(i: int) -> float:
            lags = [k for k in self._lags(i) if len(traces[i]) and len(traces[i - k])]
            return self._novelty({k: trace_dtw(traces[i], traces[i - k], self.window) for k in lags})

        return score


@dataclass(frozen=True, kw_only=True)
class Fun(SegmentTerm):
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

    def _scorer(self, survey: Survey) -> Scorer:
        patterns = Patterns([survey.level.tiles], 2)

        def score(i: int) -> float:
            own, starts = _segment(patterns, i), range(SEGMENT_WIDTH * i, -1, -self.stride)
            windows = [patterns.piece(start, SEGMENT_WIDTH) for start in starts[: self.windows + 1]]
            patterns.forget()
            kls = [kl(patterns, own, window, patterns.see(window)) for window in windows]
            return _band_penalty(_mean(kls), *self.band)

        return score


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

    def _scorer(self, survey: Survey) -> Scorer:
        patterns = Patterns([survey.level.tiles], 2)
        known: list[int] = []  # how many patterns occur up to each segment

        def score(i: int) -> float:
            known.extend(patterns.see(_segment(patterns, j)) for j in range(len(known), i + 1))
            own = _segment(patterns, i)
            kls = [kl(patterns, own, _segment(patterns, i - k), known[i]) for k in self._lags(i)]
            return _mean(sorted(kls)[: self.m])

        return score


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

    def _scorer(self, survey: Survey) -> Scorer:
        patterns = Patterns([survey.level.tiles], 2)

        def score(i: int) -> float:
            own = _segment(patterns, i)
            starts = range(SEGMENT_WIDTH * max(i - self.n, 0), SEGMENT_WIDTH * (i - 1) + 1, self.stride)
            js = [patterns.divergence(own, patterns.piece(start, SEGMENT_WIDTH)) for start in starts]
            return _band_penalty(_mean(js), 0.26 * self.goal / 0.6, 0.94 * self.goal / 0.6)

        return score


def _goal(goal: float) -> float:
    if (goal := as_real("goal", goal)) <= 0:
        raise ValueError(f"goal must be above 0, got {goal}.")
    return goal


def _segment(patterns: Patterns, i: int) -> Piece:
    return patterns.piece(SEGMENT_WIDTH * i, SEGMENT_WIDTH)


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)


def _band_penalty(value: float, low: float, high: float) -> float:
    outside = max(low - value, 0.0, value - high)
    return -outside * outside
