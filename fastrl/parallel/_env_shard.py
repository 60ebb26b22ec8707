"""The worker's side of a vector environment."""

import mmap
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from fastrl._core.checks import as_array, as_dtype
from fastrl._spaces import Opaque, Space
from fastrl.parallel._batch import Batch
from fastrl.parallel._workers.errors import EnvError
from fastrl.parallel._workers.pickling import dumps
from fastrl.parallel._workers.registry import restore_registry
from fastrl.parallel._workers.shard import Shard

# What shared memory cannot hold: (environment, pickled info), (environment, leaf, pickled value), and the
# arrays themselves where there is no shared memory.
Reply = tuple[list[tuple[int, bytes]], list[tuple[int, int, bytes]], list[Any] | None]

_SCALARS = frozenset([bool, int, float, np.bool_, np.int64, np.float32, np.float64])  # the usual ones


def _make(factory: Callable[[], Any]) -> Any:
    restore_registry()
    env = factory()
    if not isinstance(env, gymnasium.Env):
        raise TypeError(f"The factory must return a gymnasium.Env, got {type(env).__name__}.")
    return env


def get_properties(env: Any) -> tuple[Any, ...]:
    return env.observation_space, env.action_space, env.metadata, env.render_mode


def _scalar(name: str, value: object) -> Any:
    """A reward or a flag, which an environment may give as an array, a tensor or a list of one."""
    array = as_array(name, value)
    if array.size != 1:
        raise ValueError(f"{name} must be one number, got shape {array.shape}.")
    return array.item()


class EnvShard(Shard):
    def __init__(self, factories: Sequence[Callable[[], Any]], first: int) -> None:
        super().__init__([partial(_make, factory) for factory in factories], first)

    def attach(self, space: Space, same_step: bool, descriptor: int | None, num_envs: int) -> None:
        """Write from now on into the shared file `descriptor`, or, without one, send the arrays back."""
        count = len(self.envs)
        if descriptor is None:
            batch, part = Batch(space, count, bytearray), slice(None)
        else:
            batch = Batch(space, num_envs, partial(mmap.mmap, descriptor))
            part = slice(self.first, self.first + count)
        self._same_step = same_step
        self._sent = batch.arrays if descriptor is None else None
        self._rewards, self._terminated, self._truncated = (array[part] for array in batch.arrays[:3])
        self._columns = [
            (number, path, None if isinstance(leaf, Opaque) else leaf.shape, leaf.dtype, column[part])
            for number, ((path, leaf), column) in enumerate(zip(space.leaves(), batch.columns, strict=True))
        ]
        self._names = [
            "The observation" + "".join(f"[{key!r}]" for key in path) for path, _ in space.leaves()
        ]
        self._pickled: list[tuple[int, int, bytes]] = []

    def reset(self, seeds: list[int | None], options: list[dict[str, Any] | None], mask: list[bool]) -> Reply:
        infos, self._pickled = [], []
        for row, env in enumerate(self.envs):
            if mask[row]:
                given = {} if options[row] is None else {"options": options[row]}  # some take no options
                try:
                    obs, info = env.reset(seed=seeds[row], **given)
                    self._terminated[row] = self._truncated[row] = False
                    self._write(row, obs)
                    if info:
                        infos.append((self.first + row, dumps(info)))
                except BaseException as error:
                    raise EnvError(self.first + row) from error
        return infos, self._pickled, self._sent

    def step_raw(self, actions: bytearray, dtype: str, shape: tuple[int, ...]) -> Reply:
        """`step` for the bytes of an array, which pickle many times faster than the array does."""
        return self.step(np.ndarray((len(self.envs), *shape), dtype, actions))

    def step(self, actions: Iterable[Any]) -> Reply:
        infos, self._pickled = [], []
        rewards, terminated, truncated = self._rewards, self._terminated, self._truncated
        same_step = self._same_step
        done = (terminated | truncated).tolist()
        row = 0
        try:
            for row, (env, action) in enumerate(zip(self.envs, actions, strict=True)):
                if done[row] and not same_step:
                    obs, info = env.reset()
                    rewards[row], terminated[row], truncated[row] = 0.0, False, False
                else:
                    obs, reward, ended, cut, info = env.step(action)
                    if not (type(reward) in _SCALARS and type(ended) in _SCALARS and type(cut) in _SCALARS):
                        reward = _scalar("The reward", reward)
                        ended, cut = _scalar("terminated", ended), _scalar("truncated", cut)
                    rewards[row], terminated[row], truncated[row] = reward, ended, cut
                    if same_step and (ended or cut):
                        infos.append((self.first + row, dumps({"final_obs": obs, "final_info": info})))
                        obs, info = env.reset()
                self._write(row, obs)
                if info:
                    infos.append((self.first + row, dumps(info)))
        except BaseException as error:
            raise EnvError(self.first + row) from error
        return infos, self._pickled, self._sent

    def _write(self, row: int, obs: Any) -> None:
        for number, path, shape, dtype, column in self._columns:
            value = obs
            for key in path:
                value = value[key]
            if type(value) is np.ndarray and value.shape == shape and value.dtype == dtype:
                column[row] = value
            elif shape is None:
                self._pickled.append((self.first + row, number, dumps(value)))
            else:
                name = self._names[number]
                if (array := as_dtype(name, value, dtype)).shape != shape:
                    raise ValueError(f"{name} has shape {array.shape}, but its space has shape {shape}.")
                column[row, ...] = array
