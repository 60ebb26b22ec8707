"""Hamming distance and dynamic time warping, for one pair or for every pair of two collections."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl._core.checks import as_bool, in_kind
from fastrl._core.distance import kernels
from fastrl._core.distance.arguments import Warping, symbol_pair
from fastrl._core.memory import check_fits
from fastrl.distance._items import Array, as_collection
from fastrl.distance._pairs import Pairwise

__all__ = ["cdist", "dtw", "hamming", "nearest", "pdist"]


def hamming(a: Any, b: Any) -> int:
    """The number of positions at which `a` and `b` differ.

    Args:
        a: Integers of any shape, bytes or text. Text is compared by code point.
        b: The same, with the shape of `a`.

    >>> hamming("karolin", "kathrin")
    3
    """
    return kernels.hamming(*symbol_pair(a, b))


def dtw(
    a: Any,
    b: Any,
    *,
    window: int | None = None,
    band: str = "shifted",
    cost: str | Callable[..., Any] = "euclidean",
) -> float:
    """Dynamic time warping: the sum of costs along the cheapest path, in float64. No root is taken.

    ``D[i, j] = cost(a[i], b[j]) + min(D[i-1, j-1], D[i-1, j], D[i, j-1])`` inside the band.
    Sakoe and Chiba (1978), Dynamic programming algorithm optimization for spoken word recognition.

    Args:
        a: (L,) or (L, D), not empty; finite, unless `cost` is a function.
        b: (M,) or (M, D).
        window: The radius of the band around the diagonal, or None for no band.
        band: How the band reaches the corner when the lengths differ. "shifted" widens one side by the
            difference; "symmetric" takes the larger of `window` and the difference on both sides.
        cost: "euclidean", "sqeuclidean", "manhattan", "hamming", or a function of two steps that Numba can
            compile.

    >>> dtw([0, 2, 2, 2, 2, 2], [0, 0, 0, 2], window=1)
    2.0
    """
    warping = Warping(window, band, cost)
    a, b = warping.pair(a, b)
    try:
        return kernels.dtw(a, b, warping.spec)
    except kernels.UserCostError as failure:
        i, j = failure.args[:2]
    warping.explain_failure("a", a, i, "b", b, j)


def pdist(xs: Any, metric: str, *, threads: int | None = None, **options: Any) -> Any:
    """The distance of each pair i < j of `xs`, in the order (0, 1), (0, 2), ..., (1, 2), ..., as in SciPy.

    Args:
        xs: N items: an array whose first axis runs over them, or a list. For DTW, lengths may differ.
        metric: "hamming" or "dtw".
        threads: The most threads to use; by default, one for each core. The result does not depend on it.
        **options: `window`, `band` and `cost`, as for `dtw`.

    Returns:
        (N * (N - 1) / 2,) float64; a tensor if `xs` is one or holds them.

    >>> pdist(["ab", "ax", "yx"], "hamming")
    array([1., 2., 1.])
    """
    pairwise, items = Pairwise(metric, threads, options), as_collection("xs", xs)
    count = len(items) * (len(items) - 1) // 2
    check_fits(f"The result for {len(items):,} items in xs", 8 * count)
    distances = np.empty(count)
    pairwise.compute({"xs": items}, distances)
    return _in_kind(distances, xs)


def cdist(xs: Any, ys: Any, metric: str, *, threads: int | None = None, **options: Any) -> Any:
    """The distance from each of `xs` to each of `ys`. The arguments are those of `pdist`.

    Returns:
        (len(xs), len(ys)) float64; a tensor if `xs` is one or holds them.
    """
    pairwise = Pairwise(metric, threads, options)
    rows, columns = as_collection("xs", xs), as_collection("ys", ys)
    shape = (len(rows), len(columns))
    check_fits(f"The result for {shape[0]:,} items in xs and {shape[1]:,} in ys", 8 * shape[0] * shape[1])
    distances = np.empty(shape)
    pairwise.compute({"xs": rows, "ys": columns}, distances.reshape(-1))
    return _in_kind(distances, xs)


def nearest(
    xs: Any,
    refs: Any,
    metric: str,
    *,
    skip_identical: bool = False,
    threads: int | None = None,
    **options: Any,
) -> tuple[Any, Any]:
    """The nearest of `refs` to each of `xs`, in memory linear in the input.

    Args:
        skip_identical: Skip references at distance 0. The other arguments are those of `pdist`.

    Returns:
        (N,) float64 distances and (N,) int64 indices into `refs`; tensors if `xs` is one or holds them.
        Ties go to the lowest index. Where no reference is left, they are infinity and -1.

    >>> nearest(["ab", "xy"], ["xb", "ab"], "hamming")
    (array([0., 1.]), array([1, 0]))
    """
    pairwise, skip_zero = Pairwise(metric, threads, options), as_bool("skip_identical", skip_identical)
    queries, references = as_collection("xs", xs), as_collection("refs", refs)
    check_fits(f"The result for {len(queries):,} items in xs", 16 * len(queries))
    distances, indices = np.full(len(queries), np.inf), np.full(len(queries), -1, np.int64)
    pairwise.compute({"xs": queries, "refs": references}, distances, indices, skip_zero=skip_zero)
    return _in_kind(distances, xs), _in_kind(indices, xs)


def _in_kind(result: Array, xs: object) -> Any:
    return in_kind(result, xs[0] if isinstance(xs, list | tuple) and xs else xs)
