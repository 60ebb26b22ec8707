"""One environment's own way into a buffer that knows episodes."""

from typing import Any, Protocol


class Episodic(Protocol):
    """A buffer's `add` and `extend` for one environment, without the axis N, and the end of its episode."""

    def _add_to(self, env: int, /, *values: Any, **named: Any) -> None: ...
    def _extend_to(self, env: int, /, *arrays: Any, **named: Any) -> None: ...
    def _end_episode(self, env: int, /) -> None: ...


class Writer:
    """Adds the steps of one environment, at its own pace. A buffer's `writer(env)` makes one.

    The buffer keeps the open episode, so a writer holds nothing back and outlasts `clear` and loading.
    """

    __slots__ = ("_buffer", "_env")

    def __init__(self, buffer: Episodic, env: int) -> None:
        self._buffer, self._env = buffer, env

    def __repr__(self) -> str:
        return f"<Writer of environment {self._env} to {self._buffer!r}>"

    def add(self, /, *values: Any, **named: Any) -> None:
        """Store one step: the buffer's `add`, without the axis N."""
        self._buffer._add_to(self._env, *values, **named)

    def extend(self, /, *arrays: Any, **named: Any) -> None:
        """Store consecutive steps: the buffer's `extend`, without the axis N."""
        self._buffer._extend_to(self._env, *arrays, **named)

    def end_episode(self) -> None:
        """Have the next step begin a new episode. The last one stays as it was added."""
        self._buffer._end_episode(self._env)
