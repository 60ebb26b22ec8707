import gc
import math
import sys
import types

import numba
import numpy as np
import pytest
from numba.experimental import jitclass
from numba.extending import register_jitable
from numpy.testing import assert_allclose, assert_array_equal

from fastrl.distance import cdist, dtw, nearest, pdist
from tests.oracles import distance as oracle

SCALE = 1


@numba.njit
def lopsided(a, b):
    """Not symmetric, and sometimes negative."""
    return abs(a[0] - 2 * b[0]) + a[-1] * b[-1]


@numba.njit
def total(x):
    return SCALE * x + total(x - 1) if x else 0


@numba.njit
def picky(a, b):
    if a == 7:
        raise KeyError("seven")
    return -math.inf if a == 8 else math.inf if a == 9 else abs(a - b)


@pytest.mark.parametrize("band", ["shifted", "symmetric"])
@pytest.mark.parametrize("window", [None, 0, 2])
def test_a_users_cost_matches_the_definition(simd, window, band):
    rng = np.random.default_rng(0)
    xs = [rng.normal(size=(length, 2)) for length in (20, 1, 9, 20, 17, 8)]
    expected = oracle.cdist(xs, xs, "dtw", window=window, band=band, cost=lopsided.py_func)
    options = {"window": window, "band": band, "cost": lopsided}
    assert dtw(xs[0], xs[2], **options) == pytest.approx(expected[0, 2], rel=1e-13)
    assert_allclose(cdist(xs, xs, "dtw", **options), expected, rtol=1e-13)
    assert_allclose(pdist(xs, "dtw", **options), oracle.condensed(expected), rtol=1e-13)
    assert_array_equal(nearest(xs, xs, "dtw", **options)[1], expected.argmin(axis=1))


def test_steps_of_a_flat_sequence_are_numbers_or_rows_as_the_cost_needs():
    a, b = [0.0, 2, 2, 5], [0.5, 3]
    assert dtw(a, b, cost=picky) == dtw(a, b)
    assert dtw(a, b, cost=lopsided) == oracle.dtw(a, b, cost=lopsided.py_func)


def test_a_plain_function_is_compiled_and_integers_neither_wrap_nor_become_floats():
    table = np.arange(256.0) ** 2
    assert dtw(np.uint8([1, 1]), np.uint8([4]), cost=lambda a, b: table[abs(a - b)]) == 18


@pytest.mark.parametrize("decorate", [lambda cost: cost, numba.njit, numba.njit("float64(int64, int64)")])
def test_a_cost_follows_a_global(monkeypatch, decorate):
    cost = decorate(lambda a, b: SCALE * abs(a - b))
    assert dtw([0], [1], cost=cost) == 1
    monkeypatch.setattr(sys.modules[__name__], "SCALE", 3)
    assert dtw([0], [1], cost=cost) == pdist([[0], [1]], "dtw", cost=cost)[0] == 3


def test_a_cost_follows_closures_arrays_and_modules_through_its_helpers():
    offset, small, large, config = 0, np.zeros(1), np.zeros(200_000), types.ModuleType("config")
    config.scale, tables = 1, (small, 0)
    config.inner = numba.njit(lambda x: config.scale * x + tables[0][0] + large[x])
    outer = numba.njit(lambda x: config.inner(x))

    def cost(a, b):
        return outer(abs(a - b)) + offset

    found = [dtw([0], [1], cost=cost)]
    config.scale = 2
    found.append(dtw([0], [1], cost=cost))
    small[0] = 10
    found.append(dtw([0], [1], cost=cost))
    large[1] = 100
    found.append(dtw([0], [1], cost=cost))
    offset = 1000
    found.append(dtw([0], [1], cost=cost))
    config.scale, small[0], offset = 1, 0, 0
    gc.collect()
    assert [*found, dtw([0], [1], cost=cost)] == [1, 2, 12, 112, 1112, 101]


def test_a_cost_follows_a_global_in_a_jitclass(monkeypatch):
    @jitclass([("x", numba.int64)])
    class Gap:
        def __init__(self, x):
            self.x = SCALE * x

        @property
        def size(self):
            return SCALE * abs(self.x)

    def cost(a, b):
        return Gap(a - b).size

    assert dtw([0], [1], cost=cost) == 1
    monkeypatch.setattr(sys.modules[__name__], "SCALE", 3)
    assert dtw([0], [1], cost=cost) == 9


def test_a_cost_is_compiled_once_while_its_values_stay():
    missing, table = math.nan, np.full(2, np.nan)
    cost = numba.njit(lambda a, b: 1.0 if missing != table[0] else 0.0)
    dtw([0], [1], cost=cost)
    compiled = list(cost.overloads.values())
    missing, table = float("nan"), table.copy()
    assert dtw([0], [1], cost=cost) == 1
    assert [id(each) for each in cost.overloads.values()] == [id(each) for each in compiled]


@pytest.mark.parametrize("decorate", [register_jitable, numba.vectorize, numba.cfunc("int64(int64)")])
def test_a_stale_helper_that_cannot_be_recompiled_is_refused(decorate):
    scale = 1

    @decorate
    def helper(x):
        return scale * x

    def cost(a, b):
        return helper(abs(a - b))

    assert dtw([0], [1], cost=cost) == 1
    scale = 3
    with pytest.raises(ValueError, match="helper depends on scale, which changed after Numba compiled it"):
        dtw([0], [1], cost=cost)


@pytest.mark.filterwarnings("ignore:.*object mode")
def test_a_cost_may_recurse_and_call_back_into_python():
    scale = 1

    def scaled(x):
        return scale * x

    def cost(a, b):
        distance = total(abs(a - b))
        with numba.objmode(result="int64"):
            result = scaled(distance)
        return result

    assert dtw([0], [2], cost=cost) == 3
    scale = 2
    assert dtw([0], [2], cost=cost) == 6


def test_a_fixed_signature_is_served():
    cost = numba.njit("float32(float32[:], float32[:])")(lambda a, b: abs(a[0] - b[0]))
    assert dtw(np.float32([[1], [5]]), np.float32([[2]]), cost=cost) == 4


def test_a_cost_may_handle_nan_and_cannot_change_the_input():
    def skip_missing(a, b):
        if np.isnan(a[0]):
            a[0] = -1
        return 0.0 if a[0] == -1 else abs(a[0] - b[0])

    a = np.array([[1.0], [np.nan]])
    assert (
        dtw(a, [[3.0]], cost=skip_missing) == cdist(a[None], [[[3.0]]], "dtw", cost=skip_missing)[0, 0] == 2
    )
    assert np.isnan(a[1, 0])


def test_an_infinite_cost_forbids_a_match():
    assert dtw([1.0, 9.0], [1.0], cost=picky) == math.inf
    assert_array_equal(nearest([[9.0]], [[1.0], [2.0]], "dtw", cost=picky), ([math.inf], [0]))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (7.0, r"cost raised KeyError\('seven'\)"),
        (8.0, "cost must not give NaN or minus infinity, got -inf"),
        (math.nan, "cost must not give NaN or minus infinity, got nan"),
    ],
)
def test_a_failing_cost_is_reported_with_its_steps(value, message):
    with pytest.raises(ValueError, match=f"{message} for step 2 of a and step 0 of b"):
        dtw([0, 0, value], [0.0, 1.0], cost=picky)
    xs = np.zeros((60, 200))
    xs[50, 3] = value
    with pytest.raises(ValueError, match=rf"{message} for step 3 of xs\[50\] and step 0 of ys\[\d\]"):
        cdist(xs, xs[:4], "dtw", cost=picky, threads=3)


def test_an_index_past_the_step_is_an_error():
    with pytest.raises(ValueError, match="cost raised IndexError"):
        dtw([[1.0]], [[2.0]], cost=lambda a, b: a[10**9] - b[0])


@pytest.mark.parametrize("cost", [lambda a: 0.0, lambda a, b: a - b, lambda a, b: dir(a), print, math.hypot])
def test_a_cost_that_does_not_compile_is_refused(cost):
    with pytest.raises(TypeError, match="cost must be a function that Numba can compile"):
        dtw([[1.0, 2.0]], [[3.0, 4.0]], cost=cost)
