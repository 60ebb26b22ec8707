from collections.abc import Callable, Iterable, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

_Packed = tuple[list[tuple[int, Any]], list[tuple[int, int, Any]]]

@final
class Column:
    def __init__(self, path: Sequence[object], array: NDArray[Any] | None) -> None: ...

@final
class PythonEnvs:
    def __init__(
        self,
        envs: Iterable[Any],
        first: int,
        rewards: NDArray[np.float64],
        terminated: NDArray[np.bool_],
        truncated: NDArray[np.bool_],
        columns: Iterable[tuple[Sequence[object], NDArray[Any] | None]],
        same_step: bool,
        pack: Callable[[Any], Any],
    ) -> None: ...
    @property
    def current(self) -> int: ...
    def reset(
        self, seeds: Sequence[int | None], options: Sequence[dict[str, Any] | None], mask: Sequence[bool]
    ) -> _Packed: ...
    def step(self, actions: Sequence[Any] | NDArray[Any]) -> _Packed: ...
