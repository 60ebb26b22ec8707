"""Gymnasium environments stepped in workers."""

import mmap
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import nullcontext
from functools import partial
from typing import IO, Any

import numpy as np
from gymnasium.error import CustomSpaceError, ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from fastrl._core.checks import as_bool, as_choice, as_int, describe
from fastrl._core.envs.infos import merge_infos, snapshot
from fastrl._core.memory import check_fits
from fastrl._core.tensors import is_tensor, to_numpy
from fastrl._spaces import as_space
from fastrl.parallel import _env_shard
from fastrl.parallel._batch import ARRAY_SPACES, Batch
from fastrl.parallel._conventions import Step, as_autoreset_mode, as_seeds, check_none_done, split_options
from fastrl.parallel._infos import Info
from fastrl.parallel._members import MembersVectorEnv
from fastrl.parallel._workers.backends import BACKENDS, MAX_WORKERS
from fastrl.parallel._workers.errors import WorkerError
from fastrl.parallel._workers.group import EnvGroup
from fastrl.parallel._workers.local import LocalGroup
from fastrl.parallel._workers.pickling import loads


def _anonymous_file() -> IO[bytes]:
    """Anonymous shared memory, which cannot outlive the processes that use it."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("fastrl"), "r+b", buffering=0)
    return tempfile.TemporaryFile()


def _allocate(file: IO[bytes] | None, nbytes: int) -> mmap.mmap | bytearray:
    check_fits("One batch of observations", nbytes)
    if file is None:
        return bytearray(nbytes)
    file.truncate(nbytes)
    return mmap.mmap(file.fileno(), nbytes)


def _itself(value: Any) -> Any:
    return value


def _without_tensors(actions: Any) -> Any:
    if isinstance(actions, dict):
        return {key: _without_tensors(value) for key, value in actions.items()}
    if type(actions) in (list, tuple):
        return type(actions)(map(_without_tensors, actions))
    return to_numpy("actions", actions) if is_tensor(actions) else actions


class WorkerVectorEnv(MembersVectorEnv):
    """Steps many environments in each of a few workers, with the results of Gymnasium's `SyncVectorEnv`.

    An environment's error is raised as a `WorkerError` with its index and traceback; `reset` then starts
    afresh. A worker's death is a `WorkerDiedError`, after which only `close` is left.

    Args:
        env_fns: A function for each environment, which makes it. At most 65,536.
        workers: One for each core by default, and never more than there are environments.
        backend: "process", "thread" or "ray"; or "sync", which steps them in the caller, with no worker.
        autoreset_mode: When an environment whose episode has ended is reset.
        copy: If false, observations are views of memory that the next step or reset overwrites.
    """

    def __init__(
        self,
        env_fns: Iterable[Callable[[], Any]],
        *,
        workers: int | None = None,
        backend: str = "process",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
    ) -> None:
        self.autoreset_mode = as_autoreset_mode(autoreset_mode)
        self.copy = as_bool("copy", copy)
        self._started, self._merging = False, True
        self._local = as_choice("backend", backend, (*BACKENDS, "sync")) == "sync"
        self._unpack: Callable[[Any], Any] = _itself if self._local else loads
        self._group: EnvGroup | LocalGroup
        with nullcontext() if backend in ("ray", "sync") else _anonymous_file() as file:
            if self._local:
                if workers is not None:
                    as_int("workers", workers, 1, MAX_WORKERS)
                self._group = LocalGroup("env_fns", env_fns, partial(_env_shard.EnvShard, pack=snapshot))
            else:
                self._group = EnvGroup(
                    "env_fns",
                    env_fns,
                    workers=workers,
                    backend=backend,
                    shard=_env_shard.EnvShard,
                    descriptors=() if file is None else (file.fileno(),),
                )
            try:
                self._adopt_spaces()
                self._attach(file)
            except BaseException:
                self._group.close()
                raise

    def _adopt_spaces(self) -> None:
        first, *others = self._group.call(_env_shard.get_properties)
        for index, other in enumerate(others, 1):
            for kind, ours, theirs in zip(("observation", "action"), first, other, strict=False):
                if theirs != ours:
                    raise ValueError(
                        f"All environments must have the same {kind} space, but environment {index} has "
                        f"{theirs} and environment 0 has {ours}."
                    )
        self.num_envs = self._group.size
        self.single_observation_space, self.single_action_space, metadata, self.render_mode = first
        self.metadata = {**metadata, "autoreset_mode": self.autoreset_mode}
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._array_actions = isinstance(self.single_action_space, ARRAY_SPACES)

    def _attach(self, file: IO[bytes] | None) -> None:
        self._space = as_space("The observation space", self.single_observation_space, opaque=True)
        self._batch = Batch(self._space, self.num_envs, partial(_allocate, file))
        same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        memory = self._batch if self._local else None if file is None else file.fileno()
        call = ("attach", self._space, same_step, memory, self.num_envs)
        self._group.send([call] * len(self._group.slices))
        self._group.wait()

    def reset(
        self, *, seed: int | Iterable[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset all environments, or those of `options["reset_mask"]`. A pending step's result is dropped.

        One number as `seed` gives environment i that number plus i.
        """
        seeds = as_seeds(seed, self.num_envs)
        mask, options = split_options(options, self.num_envs, started=self._started)
        return self._reset(seeds, [options] * self.num_envs, mask)

    def _reset(
        self, seeds: list[int | None], options: list[dict[str, Any] | None], mask: NDArray[np.bool_]
    ) -> tuple[Any, Info]:
        if self._group.pending and not mask.all():
            self._group.check_idle()
        self._group.drain()
        self._send(
            [("reset", seeds[part], options[part], mask[part].tolist()) for part in self._group.slices]
        )
        self._started = False
        infos = self._collect(self._group.wait())
        self._started = True
        return self._observations(), infos

    def step(self, actions: Any) -> Step:
        self.step_async(actions)
        return self.step_wait()

    def step_async(self, actions: Any) -> None:
        """Start a step, and return without waiting for it."""
        self._group.check_idle()
        if not self._started:
            raise ResetNeeded("Call reset before the first step, and after a step that has failed.")
        if self.autoreset_mode is AutoresetMode.DISABLED:
            check_none_done(self._batch.terminated | self._batch.truncated)
        actions = self._split_actions(actions)
        calls: list[tuple[Any, ...]]
        if self._local:  # an environment may change its action in place
            calls = [("step", snapshot(actions))]
        elif type(actions) is np.ndarray and actions.dtype.kind in "biuf":
            dtype, shape = actions.dtype.str, actions.shape[1:]
            calls = [
                ("step_raw", bytearray(actions[part].tobytes()), dtype, shape) for part in self._group.slices
            ]
        else:
            calls = [("step", actions[part]) for part in self._group.slices]
        self._send(calls)

    def _send(self, calls: Sequence[tuple[Any, ...]]) -> None:
        try:
            self._group.send(calls)
        except BaseException:
            self._started &= not self._local  # Ctrl-C has left some environments a step behind
            raise

    def step_wait(self, timeout: float | None = None) -> Step:
        """The result of the pending step. After a `TimeoutError` the step is still pending."""
        if not self._started:
            self._group.drain()  # what is pending is an interrupted reset
        try:
            infos = self._collect(self._group.wait(timeout))
        except WorkerError:
            self._started = False
            raise
        batch = self._batch
        return (
            self._observations(),
            batch.rewards.copy(),
            batch.terminated.copy(),
            batch.truncated.copy(),
            infos,
        )

    def close(self, timeout: float | None = None, **kwargs: Any) -> None:
        """Close each environment and end the workers, by force once `timeout` seconds have passed."""
        try:
            self._group.close(timeout)
        finally:
            if self._group.closed:
                self.closed = True
                vars(self).pop("_batch", None)

    def __del__(self) -> None:
        """Does nothing: the group's finalizer stops the workers, with a timeout."""

    def __enter__(self) -> "WorkerVectorEnv":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _apply(self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
        try:
            return tuple(self._group.call(function, arguments))
        except WorkerError as error:
            if isinstance(error.__cause__, AttributeError):  # how callers ask whether there is an attribute
                raise AttributeError(str(error)) from None
            raise

    def _split_actions(self, actions: Any) -> Any:
        if not (self._array_actions and type(actions) is np.ndarray and actions.ndim):
            try:
                if self._array_actions and isinstance(actions, str | bytes | Mapping | Set):
                    raise TypeError("It can be iterated over, but has no rows.")
                actions = list(iterate(self.action_space, _without_tensors(actions)))
            except (CustomSpaceError, LookupError, RecursionError, TypeError, ValueError) as error:
                raise ValueError(
                    f"actions must be a batch of {self.num_envs} from {self.single_action_space}, "
                    f"got {describe(actions)}."
                ) from error
        if len(actions) != self.num_envs:
            raise ValueError(
                f"actions must have one entry for each of {self.num_envs} environments, got {len(actions)}."
            )
        return actions

    def _collect(self, replies: list[_env_shard.Reply]) -> Info:
        by_env: dict[int, Info] = {}
        for part, (infos, packed, arrays) in zip(self._group.slices, replies, strict=True):
            if arrays is not None:
                for ours, theirs in zip(self._batch.arrays, arrays, strict=True):
                    ours[part] = theirs
            for index, leaf, value in packed:
                self._batch.columns[leaf][index] = self._unpack(value)
            for index, info in infos:
                by_env.setdefault(index, {}).update(self._unpack(info))
        return merge_infos(by_env, self.num_envs) if by_env and self._merging else by_env

    def _observations(self) -> Any:
        values = [
            tuple(column) if type(column) is list else column.copy() if self.copy else column
            for column in self._batch.columns
        ]
        return self._space.assemble(iter(values))


def reset_each(
    envs: WorkerVectorEnv, seeds: list[int | None], options: list[dict[str, Any] | None]
) -> tuple[Any, Info]:
    """For adapters: `reset`, with options of its own for each environment."""
    return envs._reset(as_seeds(seeds, envs.num_envs), options, np.ones(envs.num_envs, np.bool_))


def keep_infos_apart(envs: WorkerVectorEnv) -> None:
    """For adapters: from now on, infos map the index of each environment that gave one to its own dict."""
    envs._merging = False
