from typing import Any, final

from typing_extensions import Self

from fastrl._core.buffers.transitions import TransitionWriter

@final
class TrajectoryWriter:
    def __new__(cls, writer: TransitionWriter, autoreset: str | None) -> Self: ...
    def extend(
        self,
        env: int,
        obs: list[Any],
        next_obs: list[Any] | None,
        rest: tuple[Any, ...],
        extras: dict[str, Any],
        valid: Any,
    ) -> None: ...
