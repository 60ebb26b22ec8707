from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

@disjoint_base
class Trajectory:
    @property
    def rewards(self) -> NDArray[np.floating[Any]]: ...
    @property
    def values(self) -> NDArray[np.floating[Any]]: ...
    @property
    def terminated(self) -> NDArray[np.bool_]: ...
    @property
    def last_values(self) -> NDArray[np.floating[Any]]: ...
    @property
    def truncated(self) -> NDArray[np.bool_] | None: ...
    @property
    def final_values(self) -> NDArray[np.floating[Any]] | None: ...
    @property
    def advantages(self) -> NDArray[np.floating[Any]]: ...
    @property
    def returns(self) -> NDArray[np.floating[Any]]: ...
    @property
    def gamma(self) -> float: ...
    @property
    def lam(self) -> float: ...
    def __new__(
        cls,
        rewards: object,
        values: object,
        terminated: object,
        last_values: object,
        gamma: object,
        lam: object,
        truncated: object,
        final_values: object,
        out: object,
    ) -> Self: ...
    def results(self) -> tuple[Any, Any]: ...

def gae(
    rewards: object,
    values: object,
    terminated: object,
    last_values: object,
    gamma: object,
    lam: object,
    truncated: object,
    final_values: object,
    out: object,
) -> tuple[Any, Any]: ...
