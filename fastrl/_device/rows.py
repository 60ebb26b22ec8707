"""Flags and discounts as torch operations read them, and the rows that bad ones spoil."""

import math

import torch
from torch import Tensor


class Rows:
    """Gives each argument `ndim` axes, by adding trailing ones, and notes where its values are bad."""

    def __init__(self, ndim: int, dtype: torch.dtype) -> None:
        self.ndim, self.dtype = ndim, dtype
        self.bad: Tensor | None = None

    def aligned(self, tensor: Tensor) -> Tensor:
        missing = self.ndim - tensor.ndim
        return tensor[(..., *[None] * missing)] if missing and tensor.ndim else tensor

    def spoil(self, bad: Tensor) -> None:
        self.bad = self.aligned(bad) if self.bad is None else self.bad | self.aligned(bad)

    def flags(self, tensor: Tensor) -> Tensor:
        if tensor.dtype == torch.bool:
            return self.aligned(tensor)
        flags = tensor.bool()
        self.spoil(flags != tensor)
        return self.aligned(flags)

    def mask(self, legal: Tensor) -> Tensor:
        """Flags with an axis of actions."""
        if legal.dtype == torch.bool:
            return legal
        flags = legal.bool()
        self.spoil((flags != legal).any(-1))
        return flags

    def numbers(self, value: float | Tensor, high: float = 1) -> float | Tensor:
        """Those in [0, high] are good. A float has been checked."""
        if not isinstance(value, Tensor):
            return value
        value = value.to(self.dtype)
        self.spoil(value.clamp(0, min(high, torch.finfo(self.dtype).max)) != value)
        return self.aligned(value)

    def spoilt(self, result: Tensor) -> Tensor:
        """`result` with NaN in the bad rows."""
        return result if self.bad is None else result.masked_fill(self.bad, math.nan)
