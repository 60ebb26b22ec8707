"""Distances on two threads."""

import timeit

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrl._bench.cases.test_distance import levels, walks
from fastrl._bench.rows import DISTANCES, Figure
from fastrl.distance import pdist


@pytest.mark.parametrize(
    ("metric", "work"),
    [("hamming", "Hamming `pdist`, 1,500 levels"), ("dtw", "DTW `pdist`, 128 sequences")],
    ids=["hamming", "dtw"],
)
def test_two_threads(record, sized, metric, work):
    xs = levels(sized(1500, 6)) if metric == "hamming" else walks(sized(128, 6))

    def seconds(threads):
        return timeit.timeit(lambda: pdist(xs, metric, threads=threads), number=1)

    figure = Figure(DISTANCES, f"{work}: speed-up of 2 threads over 1", "x", higher_is_better=True)
    record(figure, lambda: np.median([seconds(1) / seconds(2) for _ in range(sized(15, 1, compared=1))]))
    assert_allclose(pdist(xs, metric, threads=2), pdist(xs, metric, threads=1))
