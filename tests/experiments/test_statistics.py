import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fastrl._util.statistics import bootstrap_interval, interquartile_mean, t_half_width


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30))
def test_the_interquartile_mean_is_scipys_trimmed_mean_as_in_rliable(values):
    assert interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25), abs=1e-6)


def test_the_interval_has_the_percentiles_of_all_resamples():
    values = [3.0, -1.0, 4.0, 15.0, 9.0, 2.5]
    every = stats.trim_mean(np.array(list(itertools.product(values, repeat=6))), 0.25, axis=1)
    low, high = bootstrap_interval(values)
    assert np.percentile(every, 2.2) <= low <= np.percentile(every, 2.8)
    assert np.percentile(every, 97.2) <= high <= np.percentile(every, 97.8)
    assert bootstrap_interval(values[::-1]).tolist() == [low, high]


def test_each_point_of_a_curve_gets_the_interval_that_it_would_alone():
    curves = np.random.default_rng(0).normal(size=(7, 3))
    alone = np.transpose([bootstrap_interval(column, 500) for column in curves.T])
    np.testing.assert_allclose(bootstrap_interval(curves, 500), alone)


@pytest.mark.parametrize("count", [2, 3, 5, 20, 1000, 100_000])
def test_the_interval_of_a_mean_is_students(count):
    values = np.random.default_rng(count).normal(size=count)
    assert t_half_width(values) == pytest.approx(stats.t.ppf(0.975, count - 1) * stats.sem(values), rel=1e-5)
