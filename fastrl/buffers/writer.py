"""What the buffers that know episodes share, and one environment's own way into them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fastrl._core.checks import as_int, describe
from fastrl.buffers.base import Buffer


class EpisodicBuffer(Buffer):
    """Keeps an open episode for each of the `num_envs` in its settings, and a key for each row."""

    _batch: type[Any]
    # `add` and `extend` for one environment, which comes first, and the end of its episode.
    _add_to: Callable[..., None]
    _extend_to: Callable[..., None]
    _end_episode: Callable[..., None]

    def writer(self, env: int = 0) -> Writer:
        """For an environment that runs at its own pace: `add` and `extend` without the axis N.

        Its `end_episode()` has the next step begin a new episode, as after an actor's restart.

        Args:
            env: Below `num_envs`. Each environment has one open episode, so give each actor its own.

        Example:
            >>> from fastrl import ReplayBuffer
            >>> buffer = ReplayBuffer(1000, ((), "int64"), ((), "int64"), num_envs=8, n_step=2, gamma=0.5)
            >>> slow, fast = buffer.writer(0), buffer.writer(1)
            >>> fast.add(10, 0, 1.0, 11, False, False)
            >>> slow.add(20, 0, 5.0, 21, False, False)
            >>> fast.add(11, 0, 1.0, 12, False, False)
            >>> buffer.rows().rewards.tolist()
            [1.5, 5.0, 1.0]
        """
        return Writer(self, as_int("env", env, 0, (self._settings["num_envs"] or 1) - 1))

    def clear(self) -> None:
        """Remove every row and end the open episodes. The random stream is not reset, nor a key reused."""
        with self._locked(), self._next_contents(stays_empty=True) as empty:
            self._carry_over(empty)

    def _carry_over(self, empty: Any) -> None:
        """Pass on what outlasts `clear`."""
        empty._ring.rng_words, empty._ring.seeded = self._ring.rng_words, self._ring.seeded
        empty._ring.first_key = self._ring.first_key + self._ring.seen

    def _check_out(self, out: Any) -> None:
        if not isinstance(out, self._batch) or any(array is None for array in out):
            raise TypeError(f"out must be an earlier batch of this buffer, got {describe(out)}.")


class Writer:
    """Adds the steps of one environment, at its own pace. A buffer's `writer(env)` makes one.

    The buffer keeps the open episode, so a writer holds nothing back and outlasts `clear` and loading.
    """

    __slots__ = ("_buffer", "_env")

    def __init__(self, buffer: EpisodicBuffer, env: int) -> None:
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
