"""Checks of the arguments of one call. Values on the device are not looked at: bad ones become NaN."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastrl._core import checks
from fastrl._core.shapes import Shape, leads, wrong_shape
from fastrl._core.tensors import to_tensor

# Every device, and Triton, can convert these.
USUAL = (torch.float32, torch.bool, torch.float64, torch.bfloat16, torch.float16, torch.int64, torch.uint8)


class Arguments:
    """The device is that of the first tensor among `values` and `rewards`. The dtype follows `values`."""

    def __init__(self, name: str, values: Any, rewards: Any) -> None:
        self.first = name if isinstance(values, Tensor) else "rewards"
        self.device = (values if isinstance(values, Tensor) else rewards).device
        self.compiling = torch.compiler.is_compiling()
        self.dtype = torch.float32 if self.device.type == "mps" else torch.float64
        self.values = self.tensor(name, values)
        if self.values.is_floating_point() and self.values.dtype != torch.float64:
            self.dtype = torch.float32

    def tensor(self, name: str, value: Any, shape: Shape | None = None) -> Tensor:
        """A tensor of real numbers on the device, without gradients. Lists and arrays are sent there."""
        if not isinstance(value, Tensor):
            value = self._sent(name, value)
        elif value.device != self.device:
            if value.ndim or not value.is_cpu:  # torch takes a CPU tensor without axes for a number
                raise ValueError(f"{name} must be on {self.device}, as {self.first} is, got {value.device}.")
            value = value.to(self.device, non_blocking=self.device.type == "cuda")
        if value.layout is not torch.strided or value.is_nested:
            raise TypeError(f"{name} must be a dense tensor, got a sparse or nested one.")
        if shape is not None and value.shape != shape:
            raise wrong_shape(name, tuple(value.shape), tuple(shape))
        if value.dtype not in USUAL:
            if value.is_complex():
                raise TypeError(f"{name} must hold real numbers, got a tensor of {value.dtype}.")
            value = value.float() if value.is_floating_point() else value.long()
        return value.detach() if value.requires_grad else value

    def _sent(self, name: str, value: Any) -> Tensor:
        if self.compiling:
            dtype = None if isinstance(value, np.ndarray) else self.dtype
            return torch.as_tensor(value, dtype=dtype, device=self.device)
        if name in ("terminated", "truncated", "legal"):
            return to_tensor(checks.as_flags(name, value).copy(), self.device)
        return to_tensor(checks.as_floats(name, value).copy(), self.device)

    def floats(self, name: str, value: Any, shape: Shape | None = None) -> Tensor:
        tensor = self.tensor(name, value, shape)
        return tensor if tensor.dtype == self.dtype else tensor.to(self.dtype)

    def leading(self, name: str, value: Any, shape: Shape) -> Tensor:
        """A tensor with `shape`, or with only its leading axes."""
        tensor = self.tensor(name, value)
        if tensor.shape != shape and not leads(tuple(tensor.shape), tuple(shape)):
            raise wrong_shape(name, tuple(tensor.shape), tuple(shape), leading=True)
        return tensor

    def number(self, name: str, value: Any, high: float = math.inf) -> float | Tensor:
        """One number in [0, high]: a float, or a tensor without axes."""
        if isinstance(value, Tensor) and (self.compiling or not value.is_cpu or type(value) is not Tensor):
            return self._one(name, self.floats(name, value))
        if not self.compiling:
            return checks.as_real(name, value, 0, high)
        if not isinstance(value, (int, float)):
            return self._one(name, self.floats(name, value))
        if not 0 <= value <= min(high, 1.7976931348623157e308):
            raise ValueError(f"{name} must be finite and in [0, {high:g}], got {value}.")
        return self.on_device(value)

    def on_device(self, number: float | Tensor) -> Tensor:
        """By a multiplication, which `torch.compile` does not compile again for each new number."""
        if isinstance(number, Tensor):
            return number
        if self.compiling:
            return torch.ones((), dtype=self.dtype, device=self.device) * number
        return torch.full((), number, dtype=self.dtype, device=self.device)

    @staticmethod
    def _one(name: str, tensor: Tensor) -> Tensor:
        if tensor.numel() != 1:
            raise ValueError(f"{name} must be one number, got a tensor with shape {tuple(tensor.shape)}.")
        return tensor.reshape(())

    def fractions(self, name: str, value: Any, shape: Shape) -> float | Tensor:
        """Numbers in [0, 1]: one, or as many as `leading` takes."""
        if isinstance(value, (int, float)):
            return self.number(name, value, 1)
        if not isinstance(value, Tensor) and not self.compiling:
            value = checks.as_numbers(name, value)
            if value.size > 1:
                checks.refuse_values(name, value, ~((value >= 0) & (value <= 1)), "numbers in [0, 1]")
        elif not isinstance(value, Tensor):
            value = self.tensor(name, value)
        if math.prod(value.shape) == 1:
            return self.number(name, value, 1)
        return self.leading(name, value, shape)

    def out(self, name: str, out: Any, shape: Shape) -> Tensor:
        if not isinstance(out, Tensor) or out.requires_grad:
            raise TypeError(
                f"{name} must be a tensor on {self.device} without gradients, got {describe(out)}."
            )
        if out.device != self.device:
            raise ValueError(f"{name} must be on {self.device}, as {self.first} is, got {out.device}.")
        if out.dtype != self.dtype:
            raise TypeError(f"{name} must have dtype {self.dtype}, got {out.dtype}.")
        if not self.tensor(name, out, shape).is_contiguous():
            raise ValueError(f"{name} must be writable and C-contiguous, got a strided tensor.")
        return out

    def answer(self, result: Tensor, out: Any) -> Tensor:
        return result if out is None else self.out("out", out, result.shape).copy_(result)


def describe(value: object) -> str:
    """Printing a tensor would wait for the device."""
    if isinstance(value, Tensor):
        return (
            "a tensor with gradients" if value.requires_grad else f"a tensor with shape {tuple(value.shape)}"
        )
    return f"a {type(value).__name__}"
