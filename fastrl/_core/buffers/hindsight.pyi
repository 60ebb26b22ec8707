from collections.abc import Callable
from typing import Any, final

from numpy.typing import NDArray
from typing_extensions import Self

from fastrl._core.buffers.ring import Ring
from fastrl._core.buffers.samplers import Sampler

STRATEGIES: tuple[str, ...]

@final
class HindsightSampler(Sampler):
    def __new__(cls, ring: Ring, envs: int, strategy: str, relabel: float) -> Self: ...
    def relabelled(
        self,
        count: int,
        replace: bool,
        out: list[Any] | None,
        compute_reward: Callable[..., Any],
        compute_terminated: Callable[..., Any] | None,
    ) -> list[NDArray[Any]]: ...
