from functools import partial
from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrl._bench.cases import plain
from fastrl._bench.rows import BASELINE, DISTANCES, LIMIT, OURS, Race
from fastrl.distance import dtw, pdist

KINDS = np.frombuffer(b"XS-%tTbBoQ@UL12gkrKRy", np.uint8)
HAMMING = Race(
    DISTANCES,
    "Hamming, all pairs of 500 levels of 16 × 416 bytes",
    peer_targets={"SciPy": (150, 60), "SimSIMD": 8},
    limit="The logic operations that compare five bit planes and count the result, in registers",
)
SEGMENTS = Race(DISTANCES, "DTW over 26 segments of 16 × 16 bytes, window 5, per pair", target=10)
ARITHMETIC = "The eight float64 operations of each cell, roots left out, in registers"
ONE_PAIR = {
    "sqeuclidean": Race(DISTANCES, "DTW, one pair of 100 × 2 float64 sequences, squared cost", target=10),
    "euclidean": Race(DISTANCES, "DTW, one pair of 100 × 2 float64 sequences, Euclidean cost"),
}
ALL_PAIRS = {
    "sqeuclidean": Race(
        DISTANCES,
        "DTW, all pairs of 128 sequences of 100 × 2, squared cost",
        peer_targets={"dtaidistance": (35, 22)},
        headline="DTW, all pairs, squared cost",
        limit=ARITHMETIC,
    ),
    "euclidean": Race(
        DISTANCES, "DTW, all pairs of 128 sequences of 100 × 2, Euclidean cost", limit=ARITHMETIC
    ),
}
INNER_DISTANCES = {"sqeuclidean": "squared euclidean", "euclidean": "euclidean"}


def levels(count):
    """All 21 kinds of tile are equally likely everywhere, which leaves the packing nothing to drop."""
    return np.random.default_rng(0).choice(KINDS, (count, 16 * 416))


def walks(count):
    return np.random.default_rng(0).normal(size=(count, 100, 2)).cumsum(axis=1)


def each_cost(rows):
    """The squared cost is among the hot paths."""
    params = [
        pytest.param(row, cost, marks=[pytest.mark.hot_path] * (cost == "sqeuclidean"))
        for cost, row in rows.items()
    ]
    return pytest.mark.parametrize(("row", "cost"), params)


def numpy_hamming(tiles):
    """Each item against blocks of the later ones that stay in the cache."""
    blocks = ((x, tiles[at : at + 64]) for i, x in enumerate(tiles) for at in range(i + 1, len(tiles), 64))
    return np.concatenate([(ys != x).view(np.uint8).sum(1, np.uint16) for x, ys in blocks])


def numpy_warp(row_costs, length, pairs, window):
    """DTW cell by cell, for many pairs at once. `row_costs(i, columns)` has the pairs on its last axis."""
    cells = np.full((length + 1, pairs), np.inf)
    cells[0] = 0
    for i in range(length):
        low, high = max(i - window, 0), min(i + window + 1, length)
        costs, above = row_costs(i, slice(low, high)), np.minimum(cells[low:high], cells[low + 1 : high + 1])
        left = cells[low]
        left[:] = np.inf
        for cell, cost, up in zip(cells[low + 1 : high + 1], costs, above, strict=True):
            left = np.add(np.minimum(up, left, out=up), cost, out=cell)
    return cells[length]


def numpy_dtw_of_all_pairs(xs, squared):
    def warp(pairs):
        (ax, ay), (bx, by) = (np.ascontiguousarray(xs[items].T) for items in pairs)

        def costs(i, columns):
            squares = np.square(bx[columns] - ax[i]) + np.square(by[columns] - ay[i])
            return squares if squared else np.sqrt(squares)

        return numpy_warp(costs, len(ax), ax.shape[1], len(ax))

    return np.concatenate([*map(warp, np.array_split(np.stack(np.triu_indices(len(xs), 1)), 8, axis=1))])


@pytest.mark.hot_path
@pytest.mark.parametrize("who", [*OURS, BASELINE, "SimSIMD", "SciPy", LIMIT])
@pytest.mark.parametrize("row", [HAMMING])
def test_hamming_of_all_pairs(race, sized, row, who):
    tiles = levels(sized(500, 12))
    if who == LIMIT:
        from fastrl._core.peaks import compare_words

        words = comb(len(tiles), 2) * tiles.shape[1] // 64
        race(row, who, partial(compare_words, (5 + 2) * words))  # counting costs as much as two planes
        return
    if who == BASELINE:
        first = race(row, who, lambda: numpy_hamming(tiles), rounds=3)
    elif who == "SimSIMD":  # its one-hot bits are made outside the timing, and it mirrors one triangle
        simsimd = pytest.importorskip("simsimd")
        bits = np.packbits((tiles[:, :, None] == KINDS).reshape(len(tiles), -1), axis=1)
        matrix = race(row, who, lambda: simsimd.cdist(bits, bits, "hamming", dtype="bin8", threads=1))
        first = np.asarray(matrix)[0, 1:] / 2
    elif who == "SciPy":
        scipy = pytest.importorskip("scipy.spatial.distance")
        first = race(row, who, lambda: scipy.pdist(tiles, "hamming"), rounds=3) * tiles.shape[1]
    else:
        first = race(row, who, lambda: pdist(tiles, "hamming", threads=1))
    assert_allclose(first[: len(tiles) - 1], plain.hamming_to_each(tiles[0], tiles[1:]))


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


@pytest.mark.parametrize("who", [*OURS, BASELINE, "Numba loop", "tslearn"])
@pytest.mark.parametrize("row", [SEGMENTS])
def test_dtw_over_segments(race, sized, row, who):
    segments = levels(sized(500, 6)).reshape(-1, 26, 256)
    ours = partial(pdist, metric="dtw", window=5, band="symmetric", cost="hamming", threads=1)
    if who == "tslearn":
        warp = partial(pytest.importorskip("tslearn.metrics").dtw_path_from_metric, sakoe_chiba_radius=5)
        first = 256 * race(row, who, lambda: warp(segments[0], segments[1], metric="hamming"))[1]
    elif who == "Numba loop":
        loop, some = pytest.importorskip("numba").njit(segment_dtw_loop), segments[:100]
        first = race(row, who, lambda: loop(some, 5), items=comb(len(some), 2))[0]
    elif who == BASELINE:
        x, ys = segments[0], np.ascontiguousarray(segments[1:].swapaxes(0, 1))

        def costs(i, columns):
            return (ys[columns] != x[i]).view(np.uint8).sum(2, np.uint16)

        first = race(row, who, lambda: numpy_warp(costs, 26, ys.shape[1], 5), items=ys.shape[1])[0]
    else:
        first = race(row, who, lambda: ours(segments), items=comb(len(segments), 2))[0]
    assert first == pytest.approx(segment_dtw_loop(segments[:2], 5)[0])


@pytest.mark.parametrize("who", [*OURS, BASELINE, "dtaidistance"])
@each_cost(ONE_PAIR)
def test_dtw_of_one_pair(race, row, cost, who):
    a, b = walks(2)
    if who == BASELINE:
        result = race(row, who, lambda: plain.dtw(a, b, squared=cost == "sqeuclidean"))
    elif who == "dtaidistance":
        peer, inner = pytest.importorskip("dtaidistance.dtw_ndim"), INNER_DISTANCES[cost]
        result = race(row, who, lambda: peer.distance_fast(a, b, inner_dist=inner))
        result **= 2 if cost == "sqeuclidean" else 1
    else:
        result = race(row, who, lambda: dtw(a, b, cost=cost))
    assert result == pytest.approx(plain.dtw(a, b, squared=cost == "sqeuclidean"))


@pytest.mark.parametrize("who", [*OURS, BASELINE, "dtaidistance", LIMIT])
@each_cost(ALL_PAIRS)
def test_dtw_of_all_pairs(race, sized, row, cost, who):
    xs = walks(sized(128, 6))[:, : sized(100, 10)]
    if who == LIMIT:
        from fastrl._core.peaks import warp_cells

        race(row, who, partial(warp_cells, comb(len(xs), 2) * xs.shape[1] ** 2))
        return
    if who == BASELINE:
        result = race(row, who, lambda: numpy_dtw_of_all_pairs(xs, cost == "sqeuclidean"), rounds=3)
    elif who == "dtaidistance":
        peer = pytest.importorskip("dtaidistance.dtw_ndim")
        matrix = partial(peer.distance_matrix_fast, compact=True, parallel=False)
        result = race(row, who, lambda: matrix(xs, inner_dist=INNER_DISTANCES[cost]), rounds=3)
        result = np.power(result, 2 if cost == "sqeuclidean" else 1)
    else:
        result = race(row, who, lambda: pdist(xs, "dtw", cost=cost, threads=1))
    assert_allclose(result[:5], [plain.dtw(xs[0], y, squared=cost == "sqeuclidean") for y in xs[1:6]])
