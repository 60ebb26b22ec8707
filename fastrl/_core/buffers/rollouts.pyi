from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from fastrl._core.buffers.ring import Ring

@disjoint_base
class RolloutFront:
    _ring: Ring
    _blanks: tuple[NDArray[np.float32], NDArray[np.bool_]]
    _extra_names: tuple[str, ...]
    _flatten: Callable[[str, Any], Sequence[Any]] | None
    def add(
        self,
        /,
        obs: Any,
        action: Any,
        reward: Any,
        terminated: Any,
        truncated: Any,
        value: Any,
        log_prob: Any,
        *,
        final_value: Any = None,
        valid: Any = None,
        **extras: Any,
    ) -> None: ...
