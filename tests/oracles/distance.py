"""Distances by their definitions, with the whole table of cells and nothing clever."""

import math

import numpy as np

COSTS = {
    "euclidean": lambda a, b: math.dist(a, b),
    "sqeuclidean": lambda a, b: sum((x - y) ** 2 for x, y in zip(a, b, strict=True)),
    "manhattan": lambda a, b: sum(abs(x - y) for x, y in zip(a, b, strict=True)),
    "hamming": lambda a, b: sum(x != y for x, y in zip(a, b, strict=True)),
}


def hamming(a, b):
    return COSTS["hamming"](np.ravel(a).tolist(), np.ravel(b).tolist())


def in_band(i, j, n, m, window, band):
    if window is None:
        return True
    if band == "symmetric":
        return abs(i - j) <= max(window, abs(n - m))
    # Within the window of some diagonal between the one through the start and the one through the end.
    return min(0, m - n) - window <= j - i <= max(0, m - n) + window


def dtw(a, b, *, window=None, band="shifted", cost="euclidean"):
    a, b = (np.reshape(steps, (len(steps), -1)).tolist() for steps in (a, b))
    cost = COSTS.get(cost, cost)
    best = {(-1, -1): 0.0}
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            if in_band(i, j, len(a), len(b), window, band):
                before = [(i - 1, j - 1), (i - 1, j), (i, j - 1)]
                best[i, j] = cost(x, y) + min(best.get(cell, math.inf) for cell in before)
    return best[len(a) - 1, len(b) - 1]


def cdist(xs, ys, metric, **options):
    measure = {"hamming": hamming, "dtw": dtw}[metric]
    return np.array([[measure(x, y, **options) for y in ys] for x in xs], float).reshape(len(xs), len(ys))


def condensed(matrix):
    return matrix[np.triu_indices(len(matrix), 1)]


def nearest(matrix, *, skip_identical=False):
    """From the rows of a matrix of distances."""
    found = [
        min(((d, j) for j, d in enumerate(row) if d or not skip_identical), default=(math.inf, -1))
        for row in matrix
    ]
    return np.array([d for d, _ in found], float), np.array([j for _, j in found], np.int64)
