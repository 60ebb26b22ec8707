"""The returns and targets of tensors that are not on the CPU, or that torch is tracing.

`returns` and `targets` here mirror their namesakes in `_core`, argument for argument. They read nothing back
to the host, and `torch.compile` traces them, so they are plain Python. This module itself loads no torch.
"""

from types import ModuleType
from typing import Any

from fastrl._core.tensors import is_tensor, is_traced


def kernels_for(compiled: ModuleType, values: Any, rewards: Any, *others: Any) -> Any:
    """`compiled`, or its namesake here. The first tensor of `values` and `rewards` says where the work is."""
    like = values if is_tensor(values) else rewards
    if not is_tensor(like):
        return compiled
    if like.is_cpu and not is_traced(like):
        for other in (rewards, *others):
            if not getattr(other, "is_cpu", True):
                break  # to be refused by name
        else:
            return compiled
    from fastrl._device import returns, targets

    return returns if compiled.__name__.endswith("returns") else targets
