"""Batches on their way to a GPU: gathered in one block of pinned memory, and sent in one asynchronous copy.

The blocks come from torch's cache of pinned memory, which hands one out again once nothing refers to it and
its copy has finished.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import torch
    from numpy.typing import NDArray

# From fields and a number of rows to arrays for them, or to None for ordinary ones.
Allocator = Callable[[Iterable[Any], int], list[Any] | None]

ALIGNMENT = 64
MOST_PINNED = 256 << 20  # bytes in a block; the cache never gives pinned memory back to the system


def pinned_arrays(forms: Sequence[tuple[tuple[int, ...], np.dtype[Any]]]) -> list[NDArray[Any]] | None:
    """An empty array of each shape and dtype, all in one block. None if that would be too large."""
    sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in forms]
    *offsets, total = accumulate((size + ALIGNMENT - size % ALIGNMENT for size in sizes), initial=0)
    if total > MOST_PINNED:
        return None
    torch = sys.modules["torch"]
    block = torch.empty(total, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()
    return [np.ndarray(*form, block, offset) for form, offset in zip(forms, offsets, strict=True)]


def pinned_batch(fields: Iterable[Any], rows: int) -> list[NDArray[Any]] | None:
    return pinned_arrays([((rows, *field.shape), field.dtype) for field in fields])


@cache
def allocator(device: torch.device | None) -> Allocator | None:
    """What a sampler takes as `out` for a batch that is bound for `device`."""
    return pinned_batch if device is not None and device.type == "cuda" else None


def send(arrays: list[NDArray[Any]], device: torch.device) -> list[torch.Tensor]:
    """The arrays on a CUDA device. Those from `pinned_arrays` go as they are, and must not change again."""
    torch = sys.modules["torch"]
    if not arrays:
        return []
    if not _fill_a_block(arrays):
        pinned = pinned_arrays([(array.shape, array.dtype) for array in arrays])
        if pinned is None:
            return [torch.from_numpy(array).to(device) for array in arrays]
        for target, array in zip(pinned, arrays, strict=True):
            target[...] = array
        arrays = pinned
    block: Any = arrays[0].base
    sent, start = block.base.to(device, non_blocking=True), block.ctypes.data
    pieces = [sent.narrow(0, array.ctypes.data - start, array.nbytes) for array in arrays]
    # As views, the fields would share a version, so that changing one broke another's backward pass, and
    # `torch.save` would refuse their mixed dtypes.
    return [
        piece.view(_torch_dtype(array.dtype)).view(array.shape).clone()
        for piece, array in zip(pieces, arrays, strict=True)
    ]


def _fill_a_block(arrays: list[NDArray[Any]]) -> bool:
    block = arrays[0].base
    return (
        isinstance(block, np.ndarray)
        and isinstance(block.base, sys.modules["torch"].Tensor)
        and block.base.is_pinned()
        and block.ndim == block.itemsize == 1
        and all(array.base is block and array.flags.c_contiguous for array in arrays)
    )


@cache
def _torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return sys.modules["torch"].from_numpy(np.empty(0, dtype)).dtype
