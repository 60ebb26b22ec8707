from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.ring import Ring

FIELDS: Final[tuple[Field, ...]]
UNSET: Final[NDArray[np.float32]]

@disjoint_base
class SingleRolloutFront:
    _ring: Ring
    def add(
        self,
        state: Any,
        action_unbounded: Any,
        log_prob: Any,
        reward: Any,
        done: Any,
        value: Any,
        *,
        truncated: Any = False,
        final_value: Any = None,
    ) -> None: ...
