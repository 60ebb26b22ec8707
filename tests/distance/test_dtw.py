import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastrl._core import cpu
from fastrl.distance import cdist, dtw, pdist
from tests.oracles import distance as oracle

options = st.fixed_dictionaries(
    {
        "window": st.sampled_from([None, 0, 1, 2, 5, 9, 2**63 - 1]),
        "band": st.sampled_from(["shifted", "symmetric"]),
        "cost": st.sampled_from(list(oracle.COSTS)),
    }
)
seeds = st.integers(0, 2**32)
steps = st.sampled_from([(), (1,), (2,), (3,), (70,)])


def sequences(seed, lengths, step, cost):
    rng = np.random.default_rng(seed)
    if cost == "hamming":
        dtype = rng.choice(["uint8", "int64"])
        return [rng.integers(0, 5, (length, *step), dtype) for length in lengths]
    return [rng.normal(size=(length, *step)) for length in lengths]


@given(seed=seeds, n=st.integers(1, 40), m=st.integers(1, 40), step=steps, options=options)
def test_one_pair_matches_the_definition(simd, seed, n, m, step, options):
    a, b = sequences(seed, (n, m), step, options["cost"])
    assert dtw(a, b, **options) == pytest.approx(oracle.dtw(a, b, **options), rel=1e-13)
    assert dtw(b, a, **options) == dtw(a, b, **options)


@pytest.mark.parametrize("band", ["shifted", "symmetric"])
def test_every_small_band_matches_the_definition(simd, band):
    a, b = sequences(0, (18, 18), (), "manhattan")
    for n, m, window in np.ndindex(18, 18, 4):
        given = {"window": window, "band": band, "cost": "manhattan"}
        assert dtw(a[n:], b[m:], **given) == oracle.dtw(a[n:], b[m:], **given)


@given(seed=seeds, lengths=st.lists(st.integers(1, 30), min_size=2, max_size=40), step=steps, options=options)
def test_many_pairs_have_the_very_bits_of_single_pairs(simd, seed, lengths, step, options):
    xs = sequences(seed, lengths, step, options["cost"])
    expected = np.array([[dtw(x, y, **options) for y in xs] for x in xs])
    assert_array_equal(pdist(xs, "dtw", **options), oracle.condensed(expected), strict=True)
    assert_array_equal(cdist(xs[::3], xs, "dtw", **options), expected[::3], strict=True)


@given(seed=seeds, count=st.integers(2, 9), length=st.integers(1, 9), step=steps, options=options)
def test_one_array_of_sequences_matches_the_definition(simd, seed, count, length, step, options):
    xs = np.stack(sequences(seed, [length] * count, step, options["cost"]))
    assert_allclose(
        cdist(xs[:2], xs, "dtw", **options), oracle.cdist(xs[:2], xs, "dtw", **options), rtol=1e-13
    )


@pytest.mark.parametrize("scale", [1, 1e-160, 1e-150, 1e150])
def test_every_simd_level_gives_the_same_bits(simd, scale):
    xs = [scale * x for x in sequences(0, range(90, 110), (2,), "euclidean")]
    here = pdist(xs, "dtw"), dtw(xs[0], xs[1]), dtw(xs[0], xs[0])
    cpu.set_level("scalar")
    assert_array_equal(here[0], pdist(xs, "dtw"))
    assert here[1:] == (here[0][0], 0)


def test_a_long_sweep_resumes_where_it_paused(simd):
    a, b = sequences(0, (1500, 1300), (2,), "euclidean")
    costs = np.linalg.norm(a[:, None] - b, axis=2)
    row = costs[0].cumsum()
    for cost in costs[1:]:
        entry, sums = np.minimum(row, np.r_[np.inf, row[:-1]]) + cost, cost.cumsum()
        row = np.minimum.accumulate(entry - sums) + sums
    assert dtw(a, b) == pytest.approx(row[-1], rel=1e-11)


@pytest.mark.parametrize(("window", "root", "absolute"), [(0, 2.828427, 4), (1, 2, 2), (None, 0, 0)])
def test_the_window_widens_by_the_difference_in_length(simd, window, root, absolute):
    long, short = [0, 2, 2, 2, 2, 2], [0, 0, 0, 2]
    for a, b in [(long, short), (short, long)]:
        assert math.sqrt(dtw(a, b, window=window, cost="sqeuclidean")) == pytest.approx(root)
        assert dtw(a, b, window=window, cost="manhattan") == dtw(a, b, window=window) == absolute
        assert_array_equal(cdist([a], [b] * 5, "dtw", window=window), [[absolute] * 5])


def test_the_symmetric_band_is_at_least_the_difference_on_both_sides():
    assert dtw([0, 2, 2, 2, 2, 2], [0, 0, 0, 2], window=0, band="symmetric") == 0
    assert dtw([0, 2, 2, 2, 2], [0, 0, 0, 2], window=1, band="symmetric") == 2


@pytest.mark.parametrize("window", [None, 0, 1, 7])
def test_agrees_with_dtaidistance_whose_window_is_one_more(simd, window):
    peer = pytest.importorskip("dtaidistance.dtw_ndim")
    xs = sequences(0, [50, 50, 41, 64, 33, 58], (2,), "euclidean")
    theirs = {"window": None if window is None else window + 1}
    pairs = list(zip(*np.triu_indices(6, 1), strict=True))
    roots = [peer.distance_fast(xs[i], xs[j], **theirs) for i, j in pairs]
    assert_allclose(np.sqrt(pdist(xs, "dtw", window=window, cost="sqeuclidean")), roots, rtol=1e-13)
    sums = [peer.distance_fast(xs[i], xs[j], inner_dist="euclidean", **theirs) for i, j in pairs]
    assert_allclose(pdist(xs, "dtw", window=window), sums, rtol=1e-13)


def test_text_warps_by_character_and_rows_of_text_by_row():
    assert dtw("aabbc", "abccx", cost="hamming") == 1
    assert dtw(["ab", "ab", "cd"], ["ab", "cx"], cost="hamming") == 1
    assert_array_equal(pdist(["aab", "ab", b"abb", "a€"], "dtw", cost="hamming"), [0, 0, 1, 0, 1, 2])


def test_any_layout_and_type_gives_the_float64_result():
    a, b = np.random.default_rng(0).integers(0, 200, (2, 30, 2))
    expected = dtw(a.astype(float), b.astype(float))
    frozen = a.astype(float)
    frozen.flags.writeable = False
    for form in [
        frozen,
        a.tolist(),
        a.astype(np.uint8),
        a.astype(np.float16),
        a.astype(">f8"),
        np.asfortranarray(a, np.float32),
        a.astype(float).repeat(2, axis=0)[::2],
        np.frombuffer(b"\0" + frozen.tobytes(), offset=1).reshape(a.shape),
        torch.tensor(a, dtype=torch.bfloat16, requires_grad=True),
        list(torch.tensor(a)),
    ]:
        assert dtw(form, b.astype(np.uint8)) == expected
        assert cdist([form], [b] * 4, "dtw").tolist() == [[expected] * 4]
    assert type(expected) is float
    assert dtw(a[:, 0], b[:, :1]) == dtw(a[:, 0], b[:, 0])


def test_a_sum_past_float64_is_infinite_and_never_nan(simd):
    a, b = np.full((20, 2), 1e308), np.full((20, 2), -1e308)
    assert dtw(a, b) == math.inf
    assert_array_equal(cdist([a], [a, b] * 3, "dtw"), [[0, math.inf] * 3])


@pytest.mark.parametrize(
    ("a", "b", "options", "error", "message"),
    [
        ([], [1], {}, ValueError, r"a must not be empty, got shape \(0,\)"),
        ([1], np.ones((3, 0)), {}, ValueError, "b must not be empty"),
        (1, [1], {}, ValueError, r"a must have shape \(L,\) or \(L, D\), got \(\)"),
        ([1], np.ones((2, 2, 2)), {}, ValueError, r"b must have shape .* got \(2, 2, 2\)"),
        (
            np.ones((5, 2)),
            np.ones((2, 5)),
            {},
            ValueError,
            "b must have as many values in a step as a, 2, got 5",
        ),
        ([1, np.nan], [1], {}, ValueError, "a must be finite, got nan at step 1"),
        ([[1, 1]], [[1, 1], [1, 1], [1, -np.inf]], {}, ValueError, "b must be finite, got -inf at step 2"),
        ("ab", "ab", {}, TypeError, "a must hold real numbers, got 'ab'"),
        ([0.5], [1], {"cost": "hamming"}, ValueError, "a must hold integers"),
        ([1], [1], {"window": -1}, ValueError, "window must be at least 0, got -1"),
        ([1], [1], {"window": 0.1}, TypeError, "window must be an integer, got 0.1"),
        ([1], [1], {"band": "itakura"}, ValueError, "band must be one of 'shifted', 'symmetric'"),
        ([1], [1], {"cost": "cosine"}, ValueError, "cost must be one of 'euclidean'"),
        ([1], [1], {"cost": None}, TypeError, "cost must be one of .* or a function, got None"),
    ],
)
def test_bad_input_is_named(a, b, options, error, message):
    with pytest.raises(error, match=message):
        dtw(a, b, **options)


def test_euclidean_costs_are_correctly_rounded(simd):
    rng = np.random.default_rng(0)
    near_midpoints = np.stack([np.ones(2000), np.sqrt(np.arange(2000)) * 2.0**-26], axis=1)
    on_a_circle = np.exp(1j * rng.random(2000)).view(float).reshape(-1, 2)
    any_size = rng.random((4000, 2)) * 10.0 ** rng.integers(-170, 160, (4000, 1))
    # Sorted, because one doubtful lane sends its whole vector the slow way.
    points = np.concatenate([near_midpoints, on_a_circle, np.sort(any_size, axis=0), np.zeros((8, 2))])
    origins = np.concatenate([np.zeros((2, 2)), rng.normal(size=(100, 2))])
    with np.errstate(over="ignore"):
        expected = np.sqrt(np.square(origins[:, None] - points).sum(axis=2))
    assert_array_equal(cdist(origins[:, None], points[:, None], "dtw"), expected)
