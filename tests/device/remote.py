"""Tensors that hold data, and yet behave as if they were on a device that must not be waited for."""

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from fastrl._device import returns, scan  # noqa: F401  (returns defines the operator)

ATEN = torch.ops.aten
WAITS = {ATEN._local_scalar_dense, ATEN.item, ATEN.is_nonzero, ATEN.nonzero, ATEN.masked_select, ATEN.equal}


def remote_type(run):
    """A tensor type whose recurrences are computed by `run`."""

    class Remote(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        def __new__(cls, held):
            tensor = cls._make_wrapper_subclass(cls, held.shape, strides=held.stride(), dtype=held.dtype)
            tensor.held = held
            return tensor

        def __repr__(self):
            return f"Remote({self.held})"

        @classmethod
        def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
            assert operator.overloadpacket not in WAITS, f"{operator} waits for the device"
            args, kwargs = tree_map_only(Remote, lambda tensor: tensor.held, (args, kwargs or {}))
            if operator is torch.ops.fastrl.recurrence.default and args[2].numel():
                results = run(scan.Recurrence(*args))
            else:
                results = operator(*args, **kwargs)
            return tree_map_only(torch.Tensor, Remote, results)

    return Remote


Remote = remote_type(scan.run)


def moved(arguments, move):
    """`arguments` with `move(tensor)` for each array."""
    return tree_map_only(np.ndarray, lambda array: move(torch.tensor(array)), arguments)


def fetched(results):
    return tree_map_only(torch.Tensor, lambda tensor: getattr(tensor, "held", tensor).cpu().numpy(), results)
