"""The worker's side of a vector environment."""

import mmap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from fastrl._core.envs.python_envs import PythonEnvs
from fastrl._spaces import Opaque, Space
from fastrl.parallel._batch import Batch
from fastrl.parallel._workers.errors import EnvError
from fastrl.parallel._workers.pickling import dumps
from fastrl.parallel._workers.registry import restore_registry
from fastrl.parallel._workers.shard import Shard

# What shared memory cannot hold: (environment, packed info), (environment, leaf, packed value), and the
# arrays themselves where there is no shared memory.
Reply = tuple[list[tuple[int, Any]], list[tuple[int, int, Any]], list[Any] | None]


def _make(factory: Callable[[], Any]) -> Any:
    restore_registry()
    env = factory()
    if not isinstance(env, gymnasium.Env):
        raise TypeError(f"The factory must return a gymnasium.Env, got {type(env).__name__}.")
    return env


def get_properties(env: Any) -> tuple[Any, ...]:
    return env.observation_space, env.action_space, env.metadata, env.render_mode


class EnvShard(Shard):
    """`pack` turns what the batch's arrays cannot hold into what the reply has."""

    def __init__(
        self, factories: Sequence[Callable[[], Any]], first: int, pack: Callable[[Any], Any] = dumps
    ) -> None:
        super().__init__([partial(_make, factory) for factory in factories], first)
        self._pack = pack

    def attach(self, space: Space, same_step: bool, memory: Batch | int | None, num_envs: int) -> None:
        """Write from now on into the caller's batch or its file descriptor, or else send the arrays back."""
        count = len(self.envs)
        if memory is None:
            batch, part = Batch(space, count, bytearray), slice(None)
        else:
            batch = (
                memory if isinstance(memory, Batch) else Batch(space, num_envs, partial(mmap.mmap, memory))
            )
            part = slice(self.first, self.first + count)
        self._sent = batch.arrays if memory is None else None
        rewards, terminated, truncated = (array[part] for array in batch.arrays[:3])
        columns = [
            (path, None if isinstance(leaf, Opaque) else column[part])
            for (path, leaf), column in zip(space.leaves(), batch.columns, strict=True)
        ]
        self._rows = PythonEnvs(
            self.envs, self.first, rewards, terminated, truncated, columns, same_step, self._pack
        )

    def reset(self, seeds: list[int | None], options: list[dict[str, Any] | None], mask: list[bool]) -> Reply:
        try:
            return *self._rows.reset(seeds, options, mask), self._sent
        except BaseException as error:
            raise EnvError(self._rows.current) from error

    def step_raw(self, actions: bytearray, dtype: str, shape: tuple[int, ...]) -> Reply:
        """`step` for the bytes of an array, which pickle many times faster than the array does."""
        return self.step(np.ndarray((len(self.envs), *shape), dtype, actions))

    def step(self, actions: Any) -> Reply:
        try:
            return *self._rows.step(actions), self._sent
        except BaseException as error:
            raise EnvError(self._rows.current) from error
