"""The returns and targets of tensors that are not on the CPU, or that torch is tracing.

`returns` and `targets` here mirror their namesakes in `_core`, argument for argument. They read nothing back
to the host, and `torch.compile` traces them, so they are plain Python. This module itself loads no torch.
"""

import sys
from types import ModuleType
from typing import Any

from fastrl._core.checks import are_on_host
from fastrl._core.tensors import is_tensor, is_traced


def kernels_for(compiled: ModuleType, *arguments: Any) -> Any:
    """`compiled`, or its namesake here. The values and the rewards come first, and say where the work is."""
    torch = sys.modules.get("torch")
    if torch is None or (not torch.compiler.is_compiling() and are_on_host(arguments)):
        return compiled
    like = arguments[0] if is_tensor(arguments[0]) else arguments[1]
    if not is_tensor(like) or (not is_traced(like) and all(getattr(a, "is_cpu", True) for a in arguments)):
        return compiled
    from fastrl._device import returns, targets

    return returns if compiled.__name__.endswith("returns") else targets
