import timeit
from functools import partial

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrl._bench.cases import plain
from fastrl._bench.rows import DISTANCES, OURS, Figure, Race
from fastrl.distance import dtw, pdist

KINDS = np.frombuffer(b"XS-%tTbBoQ@UL12gkrKRy", np.uint8)
HAMMING = Race(
    DISTANCES, "Hamming, all pairs of 500 levels of 16 × 416 bytes", target=8, peer_targets={"SciPy": 150}
)
SEGMENTS = Race(DISTANCES, "DTW over 26 segments of 16 × 16 bytes, window 5, per pair", target=10)
ONE_PAIR = {
    "sqeuclidean": Race(DISTANCES, "DTW, one pair of 100 × 2 float64 sequences, squared cost", target=10),
    "euclidean": Race(DISTANCES, "DTW, one pair of 100 × 2 float64 sequences, Euclidean cost", target=10),
}
ALL_PAIRS = {
    "sqeuclidean": Race(
        DISTANCES,
        "DTW, all pairs of 128 such sequences, squared cost",
        target=25,
        headline="DTW, all pairs, squared cost",
    ),
    "euclidean": Race(DISTANCES, "DTW, all pairs of 128 such sequences, Euclidean cost", target=25),
}
INNER_DISTANCES = {"sqeuclidean": "squared euclidean", "euclidean": "euclidean"}


def levels(count):
    """All 21 kinds of tile are equally likely everywhere, which leaves the packing nothing to drop."""
    return np.random.default_rng(0).choice(KINDS, (count, 16 * 416))


def walks(count):
    return np.random.default_rng(0).normal(size=(count, 100, 2)).cumsum(axis=1)


@pytest.mark.parametrize("who", [*OURS, "SimSIMD", "SciPy"])
def test_hamming_of_all_pairs(race, sized, who):
    tiles = levels(sized(500, 12))
    if who == "SimSIMD":  # its one-hot bits are made outside the timing, and it mirrors one triangle
        simsimd = pytest.importorskip("simsimd")
        bits = np.packbits((tiles[:, :, None] == KINDS).reshape(len(tiles), -1), axis=1)
        matrix = race(HAMMING, who, lambda: simsimd.cdist(bits, bits, "hamming", dtype="bin8", threads=1))
        first = np.asarray(matrix)[0, 1:] / 2
    elif who == "SciPy":
        scipy = pytest.importorskip("scipy.spatial.distance")
        first = race(HAMMING, who, lambda: scipy.pdist(tiles, "hamming"), rounds=3) * tiles.shape[1]
    else:
        first = race(HAMMING, who, lambda: pdist(tiles, "hamming", threads=1))
    assert_allclose(first[: len(tiles) - 1], plain.hamming_to_each(tiles[0], tiles[1:]))


@numba.njit
def segment_dtw_loop(xs, band):
    count, length, width = xs.shape
    distances = np.empty(count * (count - 1) // 2)
    table = np.full((length + 1, length + 1), np.inf)
    table[0, 0] = pair = 0
    for x in range(count):
        for y in range(x + 1, count):
            for i in range(length):
                for j in range(max(i - band, 0), min(i + band + 1, length)):
                    a, b, cost = xs[x, i], xs[y, j], np.int32(0)
                    for k in range(width):
                        cost = np.int32(cost + (a[k] != b[k]))
                    table[i + 1, j + 1] = cost + min(table[i, j], table[i, j + 1], table[i + 1, j])
            distances[pair] = table[length, length]
            pair += 1
    return distances


@pytest.mark.parametrize("who", [*OURS, "Numba loop", "tslearn"])
def test_dtw_over_segments(race, sized, who):
    segments = levels(sized(500, 6)).reshape(-1, 26, 256)
    ours = partial(pdist, metric="dtw", window=5, band="symmetric", cost="hamming", threads=1)
    pairs = len(segments) * (len(segments) - 1) // 2
    if who == "tslearn":
        warp = partial(pytest.importorskip("tslearn.metrics").dtw_path_from_metric, sakoe_chiba_radius=5)
        first = 256 * race(SEGMENTS, who, lambda: warp(segments[0], segments[1], metric="hamming"))[1]
    elif who == "Numba loop":
        segment_dtw_loop(segments[:2], 5)
        first = race(SEGMENTS, who, lambda: segment_dtw_loop(segments, 5), items=pairs, rounds=3)[0]
    else:
        first = race(SEGMENTS, who, lambda: ours(segments), items=pairs)[0]
    assert first == pytest.approx(segment_dtw_loop.py_func(segments[:2], 5)[0])


@pytest.mark.parametrize("who", [*OURS, "dtaidistance"])
@pytest.mark.parametrize("cost", ONE_PAIR)
def test_dtw_of_one_pair(race, cost, who):
    a, b = walks(2)
    if who == "dtaidistance":
        peer, inner = pytest.importorskip("dtaidistance.dtw_ndim"), INNER_DISTANCES[cost]
        result = race(ONE_PAIR[cost], who, lambda: peer.distance_fast(a, b, inner_dist=inner))
        result **= 2 if cost == "sqeuclidean" else 1
    else:
        result = race(ONE_PAIR[cost], who, lambda: dtw(a, b, cost=cost))
    assert result == pytest.approx(plain.dtw(a, b, squared=cost == "sqeuclidean"))


@pytest.mark.parametrize("who", [*OURS, "dtaidistance"])
@pytest.mark.parametrize("cost", ALL_PAIRS)
def test_dtw_of_all_pairs(race, sized, cost, who):
    xs = walks(sized(128, 6))
    if who == "dtaidistance":
        peer = pytest.importorskip("dtaidistance.dtw_ndim")
        matrix = partial(peer.distance_matrix_fast, compact=True, parallel=False)
        result = race(ALL_PAIRS[cost], who, lambda: matrix(xs, inner_dist=INNER_DISTANCES[cost]), rounds=3)
        result = np.power(result, 2 if cost == "sqeuclidean" else 1)
    else:
        result = race(ALL_PAIRS[cost], who, lambda: pdist(xs, "dtw", cost=cost, threads=1))
    assert_allclose(result[:5], [plain.dtw(xs[0], y, squared=cost == "sqeuclidean") for y in xs[1:6]])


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
