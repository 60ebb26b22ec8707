"""The verdict of `fastrl bench --compare`, on made-up timings."""

import numpy as np
import pytest

from fastrl._bench.comparison import compare
from fastrl._bench.results import Timing
from fastrl._bench.rows import BUFFERS, Race
from fastrl._bench.summary import Row
from fastrl._bench.turns import median_and_noise

SAVED = Row("add", 1, "cpprb", ratio=10, noise=0.02, baseline_ratio=20, share_of_limit=None)


def timings(ours, noise=0.02, **peers):
    return {
        "`add`": Timing(
            Race(BUFFERS, "`add`"), "avx2", {"fastrl": ours, **peers}, dict.fromkeys(peers, noise)
        )
    }


def judged(first, *later):
    """The row's change, and the peer that each further run was asked for."""
    asked, later = [], iter(later)

    def time_again(rows):
        asked.append(rows["`add`"])
        return next(later)

    return compare([SAVED], first, time_again)["add"], asked


def test_a_machine_that_slows_everything_changes_nothing():
    change, asked = judged(timings(3, cpprb=30, NumPy=60))
    assert (change.factor, change.slower, asked) == (1, False, [])


def test_one_unlucky_process_is_no_slowdown():
    change, asked = judged(timings(2, cpprb=10), timings(2, cpprb=10), timings(1.1, cpprb=10))
    assert (change.factor, change.slower, asked) == (pytest.approx(1.1), False, ["cpprb"] * 2)


def test_a_loss_in_every_process_is_one():
    change, _ = judged(*[timings(ours, cpprb=10) for ours in (2.2, 2, 2.1, 2.3, 2.4, 2.5)])
    assert (change.factor, change.slower) == (2, True)


def test_without_the_saved_peer_numpy_is_the_measure():
    change, asked = judged(*[timings(2, SB3=10, NumPy=20)] * 6)
    assert (change.factor, change.slower, set(asked)) == (2, True, {"NumPy"})


def test_a_loss_within_the_noise_is_none():
    assert not judged(timings(1.6, noise=0.5, cpprb=10))[0].slower


def test_a_row_that_was_not_saved_has_no_change():
    assert compare([], timings(1, NumPy=1), None) == {}


def test_the_noise_covers_the_true_ratio_about_19_times_in_20():
    samples = 3 * np.random.default_rng(0).lognormal(0, 0.2, (400, 25))
    covered = [abs(np.log(ratio / 3)) < np.log1p(noise) for ratio, noise in map(median_and_noise, samples)]
    assert 0.85 < np.mean(covered) < 0.99
