"""Copying a module, and moving weights into and out of it."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import UninitializedBuffer
from torch.overrides import TorchFunctionMode

from fastrl._core.checks import describe
from fastrl._core.tensors import to_numpy
from fastrl.agents._nn.arrays import Weights, section, uncompiled


def weights_of(module: nn.Module, prefix: str) -> Weights:
    weights = {}
    for name, value in uncompiled(module.state_dict()).items():
        if not isinstance(value, Tensor):
            raise TypeError(
                f"network must have only tensors in its state_dict, got {describe(value)}: {name}."
            )
        weights[prefix + name] = np.array(to_numpy(f"network's {name}", value), order="C")
    return weights


def load_weights(module: nn.Module, weights: Weights, prefix: str) -> None:
    """The inverse of `weights_of`, whichever parts were compiled then and are now."""
    own = uncompiled({name: name for name in module.state_dict()})
    saved = uncompiled(section(prefix, weights))
    module.load_state_dict({own.get(name, name): torch.from_numpy(x) for name, x in saved.items()})


def copy_of(module: nn.Module) -> nn.Module:
    try:
        with _CopyAnyTensor():
            return copy.deepcopy(module)
    except TypeError as error:
        raise TypeError(f"network must be a module that copy.deepcopy can copy: {error}") from error


class _CopyAnyTensor(TorchFunctionMode):
    """torch refuses to copy a lazy buffer, or a result with a graph, such as `weight_norm` keeps."""

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func is Tensor.__deepcopy__:
            if isinstance(tensor := args[0], UninitializedBuffer):
                return UninitializedBuffer(device=tensor.device, dtype=tensor.dtype)  # type: ignore[call-arg]
            if not tensor.is_leaf:
                return tensor.detach().clone()
        return func(*args, **(kwargs or {}))
