"""Whether a row has lost speed, from the ratios that it gave in separate pairs of processes."""

import math
import statistics
from dataclasses import dataclass, field
from enum import Enum

from scipy.special import stdtrit

TOLERANCE = 1.05
SUSPECT = 1.03  # under the tolerance, so that one lucky measurement does not hide a loss
MIN_PAIRS, MAX_PAIRS = 3, 10  # for a suspect
CONFIDENCE = 0.9995  # that a suspect is on one side of the tolerance, to stop before MAX_PAIRS
NOISE_IN_ERRORS = 4.5  # standard errors, which chance exceeds once in 1,300 rows at MAX_PAIRS


class Verdict(Enum):
    OK = "ok"
    WITHIN_NOISE = "within its noise"
    NOT_IN_BASE = "new"
    SKIPPED = "skipped on both sides"
    SLOWER = "WORSE"
    MISSING = "MISSING"
    FAILED = "FAILED"


FAILURES = {Verdict.SLOWER, Verdict.MISSING, Verdict.FAILED}
MEASURED = {Verdict.OK, Verdict.WITHIN_NOISE, Verdict.SLOWER}


@dataclass
class Row:
    """What is known of one row.

    Attributes:
        pairs: For each pair of processes, its samples of our cost over the base's. Over 1 is worse.
        problem: Why the row has no ratio, if it has none.
        detail: The error behind that.
    """

    pairs: list[list[float]] = field(default_factory=list)
    problem: Verdict | None = None
    detail: str = ""

    def _log_ratios(self):
        return [statistics.median(map(math.log, samples)) for samples in self.pairs]

    @property
    def ratio(self):
        return math.exp(statistics.fmean(self._log_ratios()))

    @property
    def _standard_error(self):
        """With one pair of processes it comes from that pair's samples, and leaves out a process's luck."""
        logs = self._log_ratios() if len(self.pairs) > 1 else list(map(math.log, self.pairs[0]))
        return statistics.stdev(logs) / math.sqrt(len(logs)) if len(logs) > 1 else math.inf

    @property
    def noise(self):
        """The factor by which `ratio` may be off; infinite after a single sample."""
        return math.exp(NOISE_IN_ERRORS * self._standard_error)

    @property
    def settled(self):
        """Whether another pair of processes is needless."""
        if self.problem or self.ratio <= SUSPECT or len(self.pairs) >= MAX_PAIRS:
            return True
        if len(self.pairs) < MIN_PAIRS:
            return False
        margin = stdtrit(len(self.pairs) - 1, CONFIDENCE) * self._standard_error
        return abs(math.log(self.ratio / TOLERANCE)) > margin

    @property
    def verdict(self):
        if self.problem:
            return self.problem
        if self.ratio <= TOLERANCE:
            return Verdict.OK
        return Verdict.SLOWER if self.ratio > self.noise else Verdict.WITHIN_NOISE


def problem_of(base, ours):
    """The row that stands for a benchmark with these two outcomes, or None if both sides passed."""
    if ours.status == "failed":
        return Row(problem=Verdict.FAILED, detail=ours.detail)
    if ours.status == "skipped":
        return Row(
            problem=Verdict.SKIPPED if base.status == "skipped" else Verdict.MISSING, detail=ours.detail
        )
    return None if base.status == "passed" else Row(problem=Verdict.NOT_IN_BASE, detail=base.detail)


def passes(rows):
    """A comparison that measured nothing does not."""
    verdicts = {row.verdict for row in rows}
    return bool(verdicts & MEASURED) and not verdicts & FAILURES
