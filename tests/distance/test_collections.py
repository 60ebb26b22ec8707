import signal
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastrl.distance import cdist, dtw, nearest, pdist
from tests.oracles import distance as oracle

METRICS = ["hamming", "dtw"]


@given(
    seed=st.integers(0, 2**32),
    metric=st.sampled_from(METRICS),
    counts=st.tuples(st.integers(0, 80), st.integers(0, 60)),
    skip=st.booleans(),
)
def test_nearest_is_the_first_smallest_of_each_row(simd, seed, metric, counts, skip):
    rng = np.random.default_rng(seed)
    xs, refs = (
        [rng.integers(0, 2, 4 if metric == "hamming" else rng.integers(1, 6)) for _ in range(count)]
        for count in counts
    )
    expected = oracle.nearest(cdist(xs, refs, metric), skip_identical=skip)
    for actual, wanted in zip(nearest(xs, refs, metric, skip_identical=skip), expected, strict=True):
        assert_array_equal(actual, wanted, strict=True)


def test_an_identical_reference_is_nearest_unless_it_is_skipped():
    assert_array_equal(nearest(["ab"], ["ab"], "hamming"), ([0], [0]))
    assert_array_equal(nearest(["ab"], ["ab"], "hamming", skip_identical=True), ([np.inf], [-1]))
    assert_array_equal(nearest(["ab"], ["ab", "xy", "ax"], "hamming", skip_identical=True), ([1], [2]))
    assert_array_equal(nearest([[1, 2]], [[1, 1, 2], [1, 3]], "dtw", skip_identical=True), ([1], [1]))


@pytest.mark.parametrize("metric", METRICS)
def test_empty_collections_give_empty_results(metric):
    one = [[1, 2]]
    assert pdist([], metric).shape == pdist(one, metric).shape == pdist(np.ones((0, 5)), metric).shape == (0,)
    assert cdist([], one, metric).shape == (0, 1)
    assert cdist(one, np.array([]), metric).shape == (1, 0)
    assert_array_equal(nearest(one, [], metric), ([np.inf], [-1]))


@pytest.mark.parametrize(
    ("metric", "lengths", "options"),
    [
        ("hamming", [4000] * 500, {}),
        ("dtw", [*range(60, 20, -1)] * 5, {"window": 4}),
        ("dtw", [*range(60, 20, -1)] * 5, {"cost": "hamming"}),
        ("dtw", [1600, 1500, 1700, 1550, 3], {}),
    ],
)
def test_the_number_of_threads_changes_nothing(metric, lengths, options):
    rng = np.random.default_rng(0)
    xs = [rng.integers(0, 3, length, np.uint8) for length in lengths]
    matrix = cdist(xs, xs, metric, threads=1, **options)
    closest = oracle.nearest(matrix, skip_identical=True)
    before = threading.active_count()
    for threads in (2, 7, 10**9, None):
        assert_array_equal(cdist(xs, xs, metric, threads=threads, **options), matrix)
        assert_array_equal(pdist(xs, metric, threads=threads, **options), oracle.condensed(matrix))
        assert_array_equal(nearest(xs, xs, metric, skip_identical=True, threads=threads, **options), closest)
    assert threading.active_count() == before


def test_long_sequences_in_a_collection_match_single_pairs():
    xs = list(np.random.default_rng(0).normal(size=(4, 1500)))
    assert pdist(xs, "dtw").tolist() == [dtw(xs[i], xs[j]) for i in range(4) for j in range(i + 1, 4)]


@pytest.mark.parametrize("metric", METRICS)
def test_tensors_are_answered_with_tensors(metric):
    xs = np.random.default_rng(0).integers(0, 4, (6, 5))
    for form in (torch.tensor(xs), list(torch.tensor(xs, dtype=torch.float32, requires_grad=True))):
        results = pdist(form, metric), cdist(form, xs, metric), *nearest(form, xs[:2], metric)
        expected = pdist(xs, metric), cdist(xs, xs, metric), *nearest(xs, xs[:2], metric)
        for result, wanted in zip(results, expected, strict=True):
            assert_array_equal(result.numpy(), wanted, strict=True)


def test_any_ordered_collection_will_do():
    words = ["ab", "ax", "yx"]
    for form in (tuple(words), iter(words), np.array(words), np.array(words, "S"), np.array(words, object)):
        assert_array_equal(pdist(form, "hamming"), [1, 2, 1])
    ragged = np.array([np.array([1, 2]), np.array([4])], object)
    assert_array_equal(pdist(ragged, "dtw"), [5])


def test_nearest_never_holds_the_whole_matrix():
    xs = np.random.default_rng(0).integers(0, 9, (4000, 64), np.uint8)
    tracemalloc.start()
    distances, _ = nearest(xs, xs, "hamming")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert not distances.any()
    assert peak < 10 * xs.nbytes


def test_a_band_makes_a_million_steps_feasible():
    a = np.arange(1e6)
    assert dtw(a, a + 1, window=3) == 2


def test_a_result_that_cannot_fit_is_refused_before_any_work():
    xs = np.broadcast_to(np.uint8(0), (10**7, 1000))
    with pytest.raises(MemoryError, match="10,000,000 items in xs needs 400,000"):
        pdist(xs, "hamming")
    with pytest.raises(MemoryError, match="10,000,000 items in xs and 10,000,000 in ys needs"):
        cdist(xs, xs, "dtw")


@pytest.mark.parametrize(
    "call",
    [
        "dtw(long, long)",
        "pdist([long] * 4, 'dtw', threads=3)",
        "pdist(long.reshape(-1, 1000), 'dtw', threads=1)",
        "nearest(short, short, 'hamming', threads=2)",
    ],
)
def test_ctrl_c_stops_a_long_call_while_other_threads_keep_running(call):
    script = f"""
import signal, threading
import numpy as np
from fastrl.distance import *
signal.signal(signal.SIGINT, signal.default_int_handler)
long, short = np.arange(2e6), np.zeros((10**6, 8), np.uint8)
threading.Timer(0.2, print, ["running"], {{"flush": True}}).start()
try:
    {call}
except KeyboardInterrupt:
    print("stopped", flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.stdout.readline() == "stopped\n"
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pdist([[1]], "cosine"), ValueError, "metric must be one of 'hamming', 'dtw', got 'cosine'"),
        (lambda: pdist([[1]], "hamming", window=1), TypeError, "'hamming' takes no options, got 'window'"),
        (
            lambda: pdist([[1]], "dtw", radius=1),
            TypeError,
            "takes the options window, band, cost, got 'radius'",
        ),
        (lambda: pdist([], "dtw", window=-1), ValueError, "window must be at least 0"),
        (lambda: pdist([[1]], "dtw", threads=0), ValueError, "threads must be at least 1, got 0"),
        (lambda: pdist("abc", "hamming"), TypeError, r"xs must be a list of items.* pass \[xs\]"),
        (lambda: pdist({"ab", "cd"}, "hamming"), TypeError, "xs must be a list of items"),
        (lambda: pdist(np.ones(3), "dtw"), ValueError, "xs must be a list of items"),
        (lambda: pdist([1, 2], "hamming"), ValueError, r"xs\[0\] must be an array or text, got a number"),
        (lambda: pdist([1, 2], "dtw"), ValueError, r"xs\[0\] must have shape \(L,\)"),
        (lambda: pdist(["ab", "ab", "a"], "hamming"), ValueError, r"xs\[2\] must have the shape of xs\[0\]"),
        (lambda: pdist([[1], None], "dtw"), TypeError, r"xs\[1\] must hold real numbers, got None"),
        (lambda: pdist([[1], []], "dtw"), ValueError, r"xs\[1\] must not be empty"),
        (lambda: pdist([[1], [[1, 2]]], "dtw"), ValueError, r"xs\[1\] must have as many values in a step"),
        (lambda: cdist([[1]], [[[1, 2]]], "dtw"), ValueError, r"ys\[0\] must have as many values in a step"),
        (
            lambda: cdist([[1, 2]], [[[1, 2]]], "hamming"),
            ValueError,
            r"ys\[0\] must have the shape of xs\[0\]",
        ),
        (lambda: nearest([[1]], [[1], [2, np.inf]], "dtw"), ValueError, r"refs\[1\] must be finite.* step 1"),
        (
            lambda: nearest([], [], "dtw", skip_identical="no"),
            TypeError,
            "skip_identical must be True or False",
        ),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
