"""The boundary with torch, which is imported only when a caller asks for tensors."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fastrl._core.staging import send

if TYPE_CHECKING:
    import torch
    from numpy.typing import NDArray


def is_tensor(value: object) -> bool:
    tensor_type = getattr(sys.modules.get("torch"), "Tensor", None)
    return tensor_type is not None and isinstance(value, tensor_type)


def is_traced(tensor: torch.Tensor) -> bool:
    """Whether torch must see every operation: it is compiling, or the tensor is fake or a wrapper."""
    torch = sys.modules["torch"]
    return (
        torch.compiler.is_compiling()
        or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    )


def to_numpy(name: str, tensor: torch.Tensor) -> NDArray[Any]:
    """The tensor's values, detached. A CPU tensor shares its memory with the result."""
    try:
        return tensor.numpy()
    except (TypeError, RuntimeError):
        pass
    import torch

    if tensor.is_meta or tensor.is_nested or tensor.layout is not torch.strided:
        kind = "meta" if tensor.is_meta else "nested" if tensor.is_nested else tensor.layout
        raise TypeError(f"{name} must be a dense tensor that holds data, got a {kind} tensor.")
    tensor = tensor.detach()  # copying may run out of memory, which is no mistake in the argument
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float32, torch.float64):
        tensor = tensor.float()  # NumPy has no bfloat16 or float8
    if tensor.is_cuda:
        tensor = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True).copy_(tensor)
    tensor = tensor.cpu()
    try:
        return tensor.numpy(force=True)
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} must be a dense tensor that holds data: {error}") from None


def mark_changed(tensor: torch.Tensor) -> None:
    """Tell autograd of a write through NumPy, so that a `backward` which needs the old values raises."""
    sys.modules["torch"].autograd.graph.increment_version(tensor)


def to_tensor(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """The array on `device`. On the CPU the result shares the array's memory; MPS has no float64."""
    tensor = sys.modules["torch"].from_numpy(array)
    kind = device.type
    if kind == "cpu":
        return tensor
    if kind == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    if kind == "mps" and array.dtype == "float64":
        tensor = tensor.float()
    return tensor.to(device)


def to_tensors(arrays: list[NDArray[Any]], device: torch.device) -> list[torch.Tensor]:
    """`to_tensor` of each array."""
    kind = device.type
    if kind == "cpu":
        return list(map(sys.modules["torch"].from_numpy, arrays))
    return send(arrays, device) if kind == "cuda" else [to_tensor(array, device) for array in arrays]


def split_tensors(arrays: list[NDArray[Any]], size: int, device: torch.device) -> Iterator[tuple[Any, ...]]:
    """Tensors of `size` rows at a time from arrays of one length, each of which moves to `device` once."""
    rows = len(arrays[0])
    sizes = [min(size, rows - start) for start in range(0, rows, size)]
    return zip(*[tensor.unsafe_split_with_sizes(sizes) for tensor in to_tensors(arrays, device)], strict=True)
