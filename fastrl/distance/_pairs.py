"""Pairwise distances: packs the items for the kernels, and splits the work among threads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_choice, as_int
from fastrl._core.cores import usable_cores
from fastrl._core.distance import kernels
from fastrl._core.distance.arguments import (
    Warping,
    as_symbols,
    check_same_shape,
    check_same_width,
    common_dtype,
    convert,
)
from fastrl._core.memory import check_fits
from fastrl.distance._items import Items, read_items

_DTW_OPTIONS = ("window", "band", "cost")

# Work is counted in comparisons of two real values, a fraction of a nanosecond each.
_SYMBOLS_PER_WORK = 16
_USER_COST_WORK = 16
_TILE_WORK = 1 << 24  # above which tiles shrink, so that threads share evenly
_PACKED_PAIR_WORK = 1 << 21  # above which a pair fills the SIMD lanes alone, and must be interruptible
_THREAD_WORK = 1 << 22  # below which another thread costs more than it saves
_MIN_PACKED = 4
_MAX_THREADS = 256


class Pairwise:
    """A metric with validated options, to be computed between collections."""

    def __init__(self, metric: str, threads: int | None, options: dict[str, Any]) -> None:
        is_dtw = as_choice("metric", metric, ("hamming", "dtw")) == "dtw"
        for name in options:
            if not is_dtw or name not in _DTW_OPTIONS:
                takes = f"the options {', '.join(_DTW_OPTIONS)}" if is_dtw else "no options"
                raise TypeError(f"metric {metric!r} takes {takes}, got {name!r}.")
        self._warping = Warping(**options) if is_dtw else None
        self._threads = usable_cores() if threads is None else as_int("threads", threads, 1)

    def compute(
        self,
        collections: dict[str, Any],
        distances: NDArray[np.float64],
        indices: NDArray[np.int64] | None = None,
        *,
        skip_zero: bool = False,
    ) -> None:
        """Fill `distances` for two named collections, or for the pairs within one. See `kernels.Job`."""
        operands = self._read(collections)
        xs, ys, upper = operands[0], operands[-1], len(operands) == 1
        pairs = len(xs) * (len(xs) - 1) // 2 if upper else len(xs) * len(ys)
        if not pairs:
            return
        warping = self._warping
        sides = [kernels.Side(items.steps, items.starts) for items in operands]
        work = _work_per_pair(xs, ys, warping)
        if warping is None:
            packed = min(len(xs), len(ys)) >= _MIN_PACKED and xs.width > 0
        else:
            packed = len(ys) >= _MIN_PACKED and work <= _PACKED_PAIR_WORK and warping.user_cost is None
        if packed:
            (_pack_reals if warping and warping.real else _pack_symbols)(operands, sides)
        tile = kernels.TILE_SHAPE
        if work * tile[0] * tile[1] > _TILE_WORK:
            tile = (kernels.GROUP_SIZE, kernels.GROUP_SIZE) if packed else (1, 1)
        spec = warping.spec if warping else None
        job = kernels.Job(sides[0], sides[-1], spec, tile, work, distances, indices, upper, skip_zero)
        try:
            _run(job, min(self._threads, pairs, pairs * work // _THREAD_WORK, _MAX_THREADS))
            return
        except kernels.UserCostError as failure:
            i, j, x, y = failure.args
        assert warping is not None
        warping.explain_failure(f"{xs.name}[{x}]", xs.item(x), i, f"{ys.name}[{y}]", ys.item(y), j)

    def _read(self, collections: dict[str, Any]) -> list[Items]:
        warping = self._warping
        read = warping.read if warping else as_symbols
        operands = [
            read_items(name, value, read, sequences=bool(warping)) for name, value in collections.items()
        ]
        nonempty = [items for items in operands if len(items)]
        if not nonempty:
            return operands
        xs, ys, steps = nonempty[0], nonempty[-1], [items.steps for items in nonempty]
        if warping:
            check_same_width(f"{ys.name}[0]", ys.width, f"{xs.name}[0]", xs.width)
            dtype = warping.prepare(steps, len(xs.shape) == len(ys.shape) == 1)
        else:
            check_same_shape(f"{ys.name}[0]", ys.shape, f"{xs.name}[0]", xs.shape)
            dtype = common_dtype(steps)
        for items in nonempty:
            items.steps = (warping.convert if warping else convert)(items.name, items.steps, dtype)
            if warping and warping.real:
                items.check_finite()
        return operands


def _work_per_pair(xs: Items, ys: Items, warping: Warping | None) -> int:
    """An upper bound on the work of one pair."""
    symbol_work = xs.width // _SYMBOLS_PER_WORK + 1
    if warping is None:
        return symbol_work
    ns, ms = np.diff(xs.starts), np.diff(ys.starts)
    n, m = int(ns.max()), int(ms.max())
    reach = warping.spec[1] + max(n - int(ms.min()), m - int(ns.min()))
    cells = max(n, m) * min(n, m, 2 * reach + 1)
    if warping.user_cost is not None:
        return cells * (xs.width + _USER_COST_WORK)
    return cells * (xs.width if warping.real else symbol_work)


def _lay_out(items: Items, side: kernels.Side, values: int, planes: int) -> None:
    """Sort by length, so that the members of a group need about the same sweep."""
    lengths, group = np.diff(items.starts), kernels.GROUP_SIZE
    order = None
    if (lengths[1:] < lengths[:-1]).any():
        order = np.argsort(lengths, kind="stable")
        lengths = lengths[order]
    lengths = np.concatenate([lengths, lengths[-1:].repeat(-len(lengths) % group)])
    group_starts = np.concatenate([[0], lengths[group - 1 :: group].cumsum()])
    size = (int(group_starts[-1]) * values + 1) * group  # with a cache line to spare
    check_fits(f"A packed copy of {items.name}", 8 * size)
    side.lay_out(order, lengths, group_starts, np.zeros(size, np.uint64), values, planes)


def _pack_reals(operands: list[Items], sides: list[kernels.Side]) -> None:
    for items, side in zip(operands, sides, strict=True):
        _lay_out(items, side, items.width, 0)
        side.pack_reals()


def _pack_symbols(operands: list[Items], sides: list[kernels.Side]) -> None:
    layers = list(_byte_layers([items.steps for items in operands]))
    alphabets = [kernels.alphabet(layer) for layer in layers]
    counts = [max((len(alphabet) - 1).bit_length(), 1) for alphabet in alphabets]
    planes, words = sum(counts), -(-operands[0].width // 64)
    for which, (items, side) in enumerate(zip(operands, sides, strict=True)):
        _lay_out(items, side, words * planes, planes)
        for k, layer in enumerate(layers):
            side.pack_planes(layer[which], alphabets[k], sum(counts[:k]), counts[k])


def _byte_layers(arrays: list[NDArray[Any]]) -> Iterator[list[NDArray[np.uint8]]]:
    """The low bytes of the symbols, as many as tell all of them apart."""
    if arrays[0].itemsize == 1:
        yield [array.view(np.uint8) for array in arrays]
        return
    span = max(int(array.max()) for array in arrays) - min(int(array.min()) for array in arrays)
    for shift in range(0, max(span.bit_length(), 1), 8):
        yield [(array >> shift if shift else array).astype(np.uint8) for array in arrays]


def _run(job: kernels.Job, threads: int) -> None:
    if threads <= 1:
        job.run()
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads - 1, "fastrl-distance") as pool:
        try:
            futures = [pool.submit(job.run) for _ in range(threads - 1)]
            job.run()
            for future in futures:
                future.result()
        finally:
            job.cancel()
