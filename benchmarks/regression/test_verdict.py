"""The verdicts, on made-up measurements."""

import numpy as np
import pytest

from benchmarks.regression.lockstep import Outcome
from benchmarks.regression.verdict import MAX_PAIRS, Row, Verdict, passes, problem_of


def judged(ratios):
    """A row that took one of `ratios` from each pair of processes, until it was settled."""
    row = Row()
    for ratio in ratios:
        row.pairs.append([ratio])
        if row.settled:
            return row
    raise AssertionError(f"not settled after {len(row.pairs)} pairs")


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [
        ([1.01], Verdict.OK),
        ([0.5], Verdict.OK),
        ([1.07, 0.98], Verdict.OK),
        ([1.04] * 3, Verdict.OK),
        ([1.06] * 3, Verdict.SLOWER),
        ([10, 9.9, 10.1], Verdict.SLOWER),
        ([1.12, 1.04] * 5, Verdict.SLOWER),
        ([1.4, 0.85] * 5, Verdict.WITHIN_NOISE),
    ],
)
def test_a_row_is_measured_until_its_verdict_is_clear(ratios, verdict):
    row = judged(ratios)
    assert (row.verdict, len(row.pairs)) == (verdict, len(ratios))


def test_one_disturbed_sample_does_not_move_a_ratio():
    assert Row([[1.0, 3.0, 1.0]]).ratio == 1


def share_failing(true_ratio, spread, rows):
    ratios = true_ratio * np.random.default_rng(0).lognormal(0, spread, (rows, MAX_PAIRS))
    return np.mean([judged(each).verdict is Verdict.SLOWER for each in ratios])


@pytest.mark.parametrize("spread", [0.01, 0.03, 0.1])
def test_equal_builds_pass_however_noisy(spread):
    assert share_failing(1, spread, 1000) <= 0.005


def test_a_loss_of_a_tenth_fails_when_processes_differ_by_three_percent():
    assert share_failing(1.1, 0.03, 100) >= 0.95


@pytest.mark.parametrize(
    ("base", "ours", "verdict", "passed"),
    [
        ("passed", "failed", Verdict.FAILED, False),
        ("failed", "failed", Verdict.FAILED, False),
        ("passed", "skipped", Verdict.MISSING, False),
        ("failed", "passed", Verdict.NOT_IN_BASE, True),
        ("skipped", "passed", Verdict.NOT_IN_BASE, True),
        ("skipped", "skipped", Verdict.SKIPPED, True),
    ],
)
def test_a_benchmark_that_a_side_does_not_finish(base, ours, verdict, passed):
    row = problem_of(Outcome(base), Outcome(ours))
    assert (row.verdict, row.settled) == (verdict, True)
    assert passes([row, judged([1.0])]) == passed


def test_a_comparison_must_measure_something():
    assert not passes([])
    assert not passes([Row(problem=Verdict.NOT_IN_BASE)])
