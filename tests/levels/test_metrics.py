import math
from functools import partial
from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings

from fastrl import levels
from fastrl.levels import Level
from tests.levels.cases import expected, flat, noise, reference_level, seeds
from tests.oracles import level_scores as oracle

close = partial(pytest.approx, rel=0, abs=1e-9)


def rows(level):
    return str(level).split()


@pytest.fixture
def reference(reference_data):
    return expected(reference_data, "distances.json")


@pytest.fixture
def piece(reference_data):
    return partial(reference_level, reference_data)


def test_level_distances_match_the_reference(reference, piece):
    measures = {
        "hamming": levels.hamming,
        "lvl_dtw": levels.dtw,
        "lvl_dtw_band1": partial(levels.dtw, window=1),
        "lvl_js": levels.segment_js,
    }
    for pair in reference["level_pairs"]:
        a, b = piece(pair["a"]), piece(pair["b"])
        for name, measure in measures.items():
            if pair[name] is not None:
                assert measure(a, b) == close(pair[name])
            elif a.width % 16 == 0:  # the reference also refuses a short last segment
                with pytest.raises(ValueError, match="a and b must"):
                    measure(a, b)


def test_pattern_divergences_match_the_reference(reference, piece):
    for pair in reference["pattern_pairs"]:
        a, b = piece(pair["a"]), piece(pair["b"])
        assert levels.pattern_js(a, b, size=pair["size"]) == close(pair["js"])
        assert levels.pattern_kl(a, b, size=pair["size"]) == close(pair["kl"])
    pieces = list(map(piece, reference["kl_remembering"]["pieces"]))
    for call in reference["kl_remembering"]["calls"]:
        assert levels.pattern_kl(pieces[call["a"]], pieces[call["b"]]) == close(call["kl_clean"])


def test_trace_divergences_match_the_reference(reference):
    for pair in reference["trace_pairs"]:
        a, b = reference["traces"][pair["a"]], reference["traces"][pair["b"]]
        assert levels.trace_divergence(a, b, window=pair["w"], normalize=pair["size_norm"]) == close(
            pair["value"]
        )


def test_diversity_of_sets_matches_the_reference(reference, piece):
    for case in reference["sets"]:
        members, refs = (
            [piece(name)[slice(*case["cols"])] for name in case[key]] for key in ("levels", "refs")
        )
        assert levels.mean_pairwise_distance(members) == close(case["mpd"])
        for index, metric in enumerate(("hamming", "dtw")):
            assert levels.mean_nearest_distance(members, refs, metric) == close(case[f"mnd_{metric}"])
            for level, nearest in zip(members, case["nearest"], strict=True):
                assert levels.mean_nearest_distance([level], refs, metric) == close(nearest[index])


def test_distances_worked_by_hand():
    assert levels.hamming("X-|\n---", "#--\n---") == 2
    assert levels.pattern_js("--\n--", "XX\nXX") == 1
    assert levels.pattern_kl("--\n--", "XX\nXX") == close(math.log2(1001) / 1.002)
    assert levels.trace_divergence([[0, 0]], [[48, 64], [0, 0]]) == 5 / 256
    assert levels.dtw("-" * 16 + "XX", "-" * 32 + "X") == 1 / 3


@settings(max_examples=25)
@given(seed=seeds)
def test_pairs_match_their_definitions(simd, seed):
    rng = np.random.default_rng(seed)
    height, size = rng.integers(3, 17), rng.integers(1, 4)
    a, b = (noise(rng, height, rng.integers(3, 90), 0.3, "XSo") for _ in range(2))
    assert levels.dtw(a, b) == close(oracle.dtw(rows(a), rows(b)))
    assert levels.pattern_js(a, b[1:, :] + b[1:, :], size=2) == close(
        oracle.js(rows(a), rows(b[1:, :] + b[1:, :]))
    )
    assert levels.pattern_js(a, b, size=size) == close(oracle.js(rows(a), rows(b), size))
    assert levels.pattern_kl(a, b, size=size) == close(oracle.kl(rows(a), rows(b), size))
    parts = zip(oracle.segments(rows(a)), oracle.segments(rows(b)), strict=False)
    assert levels.segment_js(a, b, size=size) == close(fmean(oracle.js(*pair, size) for pair in parts))
    first, second = (rng.normal(0, 50, (rng.integers(1, 30), 2)) for _ in range(2))
    assert levels.trace_divergence(first, second, window=3) == close(
        oracle.trace_divergence(first, second, 3)
    )


@settings(max_examples=12)
@given(seed=seeds)
def test_sets_match_their_definitions(simd, seed):
    rng = np.random.default_rng(seed)
    for metric, widths in (("hamming", [rng.integers(1, 70)]), ("dtw", [20, 32, 40])):
        members = [noise(rng, 3, rng.choice(widths)) for _ in range(rng.integers(2, 14))]
        plain, texts = getattr(oracle, metric), list(map(rows, members))
        assert levels.mean_pairwise_distance(members, metric) == close(
            fmean(plain(*pair) for pair in combinations(texts, 2))
        )
        nearest = [min(filter(None, (plain(a, b) for b in texts[1:])), default=math.inf) for a in texts]
        assert levels.mean_nearest_distance(members, members[1:], metric) == close(fmean(nearest))


def test_mean_pairwise_dtw_of_thousands_of_levels_matches_the_definition():
    rng = np.random.default_rng(0)
    kinds, copies = [noise(rng, 1, width, 0.5) for width in (20, 32, 32, 40)], 500
    total = sum(oracle.dtw(rows(a), rows(b)) for a, b in combinations(kinds, 2)) * copies**2
    assert levels.mean_pairwise_distance(kinds * copies, "dtw") == close(total / math.comb(4 * copies, 2))


def test_the_patterns_of_large_levels_match_the_definition():
    rng = np.random.default_rng(0)
    a, b = noise(rng, 128, 600, 0.05), noise(rng, 128, 500, 0.1, "X#oS")  # more blocks than one sort takes
    assert levels.pattern_kl(a, b) == close(oracle.kl(rows(a), rows(b)))


def test_mean_pairwise_hamming_takes_more_levels_than_pairs_could_be_listed():
    many = [Level("X-"), Level("--")] * 100_000
    assert levels.mean_pairwise_distance(many) == 100_000**2 / math.comb(200_000, 2)


def test_identical_references_are_skipped_unless_asked_for():
    assert (
        levels.mean_nearest_distance(["X-"], ["X-"]) == levels.mean_nearest_distance(["X-"], []) == math.inf
    )
    assert levels.mean_nearest_distance(["X-"], ["X-", "-X"], skip_identical=False) == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: levels.hamming("--", "---"), ValueError, r"got 2 and 3 columns. Crop them with level\[:2\]"),
        (lambda: levels.dtw("-", "-\n-"), ValueError, "a and b must have one height, got 1 and 2 rows"),
        (lambda: levels.dtw(flat(16), flat(112)), ValueError, "at most 5 segments for DTW, got 1 and 7"),
        (lambda: levels.pattern_js("-\n-", "--\n--"), ValueError, "size must fit in both levels"),
        (lambda: levels.segment_js("-", "-", size=0), ValueError, "size must be at least 1"),
        (lambda: levels.trace_divergence([], [[0, 0]]), ValueError, "a must not be empty"),
        (lambda: levels.trace_divergence([[0, 0]], [1, 2]), ValueError, r"b must have shape \(F, 2\)"),
        (lambda: levels.trace_divergence([[0, math.nan]], [[0, 0]]), ValueError, "a must be finite"),
        (lambda: levels.mean_pairwise_distance(["-"]), ValueError, "levels must hold at least 2, got 1"),
        (lambda: levels.mean_pairwise_distance("--"), TypeError, "levels must be a list of levels"),
        (lambda: levels.mean_pairwise_distance(["-", "--"]), ValueError, "levels must have one width"),
        (lambda: levels.mean_pairwise_distance(["-", "-"], "js"), ValueError, "metric must be one of"),
        (
            lambda: levels.mean_nearest_distance(["-"], ["--"]),
            ValueError,
            "levels and refs must have one width",
        ),
        (lambda: levels.mean_nearest_distance(["-"], [flat(112)[-1:, :]], "dtw"), ValueError, "at most 5"),
    ],
)
def test_what_cannot_be_compared_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
