import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastrl.distance import cdist, hamming, pdist
from tests.oracles import distance as oracle

DTYPES = ["uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
seeds = st.integers(0, 2**32)


def symbols(rng, dtype, kinds, shape):
    limits = np.iinfo(dtype)
    return rng.choice(rng.integers(limits.min, limits.max, kinds, dtype, endpoint=True), shape)


@pytest.mark.parametrize("dtype", DTYPES)
def test_one_pair_matches_the_definition_around_every_vector_width(simd, dtype):
    rng = np.random.default_rng(0)
    for size in [*range(70), 127, 128, 129, 255, 256, 257, 1000]:
        a, b = symbols(rng, dtype, 3, (2, size))
        assert hamming(a, b) == oracle.hamming(a, b)


def test_a_long_run_of_mismatches_does_not_overflow_a_counter(simd):
    rows = np.arange(5, dtype=np.uint8).repeat(300_001).reshape(5, -1)
    assert hamming(rows[0], rows[1]) == 300_001
    assert_array_equal(pdist(rows, "hamming"), np.full(10, 300_001.0))


@given(
    seed=seeds,
    dtype=st.sampled_from(DTYPES),
    kinds=st.sampled_from([1, 2, 3, 5, 16, 17, 21, 100, 2000]),
    size=st.sampled_from([0, 1, 7, 63, 64, 65, 200, 1300]),
    counts=st.tuples(st.integers(0, 75), st.integers(0, 55)),
)
def test_many_pairs_match_the_definition(simd, seed, dtype, kinds, size, counts):
    items = symbols(np.random.default_rng(seed), dtype, kinds, (sum(counts), size))
    xs, ys = items[: counts[0]], items[counts[0] :]
    expected = (xs[:, None] != items).sum(axis=2).astype(float)
    assert_array_equal(cdist(xs, ys, "hamming"), expected[:, len(xs) :], strict=True)
    assert_array_equal(pdist(xs, "hamming"), oracle.condensed(expected[:, : len(xs)]), strict=True)


@pytest.mark.parametrize("planes", range(1, 11))
def test_many_pairs_match_for_each_size_of_alphabet_around_runs_of_512_symbols(simd, planes):
    for size in (448, 512, 513, 1024, 1500):
        xs = np.random.default_rng(size).integers(2**planes, size=(19, size))
        xs[1], xs[2] = xs[0], xs[0] ^ 1  # no carry at all, and every one
        assert_array_equal(pdist(xs, "hamming"), oracle.condensed((xs[:, None] != xs).sum(axis=2)))


@pytest.mark.parametrize("values", [[-1, 0, 1], [200, 455], [0, 256], [-128, 128], [-(2**63), 2**63 - 1, 0]])
def test_symbols_that_share_their_low_bytes_still_differ(simd, values):
    xs = np.random.default_rng(0).choice(values, (9, 40))
    assert_array_equal(cdist(xs, xs, "hamming"), oracle.cdist(xs, xs, "hamming"))


def test_all_pairs_agree_with_scipy(simd):
    scipy = pytest.importorskip("scipy.spatial.distance")
    levels = np.random.default_rng(0).integers(0, 21, (70, 16, 48), np.uint8)
    flat = levels.reshape(70, -1)
    assert_array_equal(pdist(levels, "hamming"), np.rint(scipy.pdist(flat, "hamming") * 768))
    assert_array_equal(
        cdist(levels[:9], levels, "hamming"), np.rint(scipy.cdist(flat[:9], flat, "hamming") * 768)
    )


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("karolin", "kathrin", 3),
        (b"ab\0\0", bytearray(b"ab\0\1"), 1),
        (memoryview(b"abc"), b"abd", 1),
        ("ab", b"ax", 1),
        ("naïve", "naive", 1),
        ("a😀\u0100", "a😁\0", 2),
        ("a\ud800", "ab", 1),
        ("", "", 0),
        ([], [], 0),
        (["--X", "XXX"], ["---", "X-X"], 2),
        ([b"a\0", b"bc"], [b"a\1", b"bc"], 1),
        (list("abc"), "abd", 1),
        (np.array([list("ab"), list("cd")]), ["ab", "xd"], 1),
        ([True, False], [1, 1], 1),
        ([1.0, 2.0], [1, 3], 1),
        (np.int8([-1, 5]), np.uint8([255, 5]), 1),
        (np.uint64([2**64 - 1, 2**60]), np.int64([1, 2**60 + 1]), 2),
        (np.uint64([2**60, 3]), np.int64([2**60 + 1, -3]), 2),
        (np.array([1, 2], ">i4"), np.array([1, 3], "<i4"), 1),
        (torch.tensor([[1, 2], [3, 4]]), [[1, 2], [0, 0]], 2),
    ],
)
def test_text_bytes_lists_and_mixed_types(a, b, expected):
    assert hamming(a, b) == hamming(b, a) == expected
    assert type(hamming(a, b)) is int
    assert_array_equal(cdist([a] * 5, [b, a] * 3, "hamming"), [[expected, 0] * 3] * 5)


def test_layout_does_not_matter():
    a, b = np.random.default_rng(0).integers(0, 3, (2, 6, 70), np.uint8)
    a.flags.writeable = False
    assert hamming(a, np.asfortranarray(b)) == oracle.hamming(a, b)
    assert hamming(a[::-1, ::3], b[:, ::3]) == oracle.hamming(a[::-1, ::3], b[:, ::3])
    assert_array_equal(pdist(np.asfortranarray(a)[:, ::2], "hamming"), pdist(a[:, ::2].tolist(), "hamming"))


@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        ("abc", "ab", ValueError, r"b must have the shape of a, \(3,\), got \(2,\)"),
        (np.zeros((2, 3), int), np.zeros((3, 2), int), ValueError, r"\(2, 3\), got \(3, 2\)"),
        ([0.5], [1], ValueError, "a must hold integers.* got 0.5"),
        ([1], [np.nan], ValueError, "b must hold integers.* got nan"),
        (None, [1], TypeError, "a must be text or bytes, or hold real numbers, got None"),
        ([1j], [1], TypeError, "a must be text or bytes"),
        ([1, "a"], "1a", TypeError, "a must hold either strings or numbers"),
        (["ab", "c"], ["ab", "cd"], ValueError, "a must hold strings of one length, got 1 and 2"),
        ([[1, 2], [3]], [1], ValueError, "a must be rectangular"),
        (np.uint64([2**64 - 1]), np.int64([-1]), ValueError, "a must hold integers in"),
        (*[np.broadcast_to(np.uint8(1), (10**13,))] * 2, MemoryError, "a of shape .* needs 10,000.0 GB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(a, b, error, message):
    with pytest.raises(error, match=message):
        hamming(a, b)
