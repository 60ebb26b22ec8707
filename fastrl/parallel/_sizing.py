"""How many workers an environment repays, by the time of its steps."""

import hashlib
import os
import time
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from fastrl._core.cores import usable_cores
from fastrl._spaces import Opaque, as_space
from fastrl.parallel._pool import WorkerPool
from fastrl.parallel._workers.errors import WorkerDiedError
from fastrl.parallel._workers.pickling import dumps, loads
from fastrl.parallel._workers.serve import Service

# With this much work in a step, a worker's round trip costs a tenth even when it gets no core of its own.
_WORKER_SECONDS = 500e-6
_BURSTS, _BURST_SECONDS, _LONG_SECONDS = 6, 0.003, 0.05
_PATIENCE_SECONDS = 30

_measured: dict[bytes, float] = {}  # by the digest of a pickled factory


def workers_that_pay(factory: Callable[[], Any], num_envs: int, *, harmless: bool) -> int:
    """How many workers to share `num_envs` of an environment among, or 0 to keep them in this process.

    One more environment is made and stepped to find out, once for each factory. Unless it is known to be
    `harmless`, that happens in a process of its own, where it can change no state of ours.
    """
    if (most := min(usable_cores(), num_envs)) == 1:
        return 0
    try:
        key = hashlib.sha256(dumps(factory)).digest()
    except Exception:  # it could not reach a worker
        return 0
    if key not in _measured:
        try:
            if harmless:
                _measured[key] = _gain(factory)
            else:
                with WorkerPool(_start_measuring, 1, timeout=_PATIENCE_SECONDS) as pool:
                    _measured[key] = pool.submit(factory).result()
        except (TimeoutError, WorkerDiedError):  # what may hang or crash is best kept apart
            return most
        except Exception:  # if that is more than the measuring's fault, the real ones will raise it
            return 0
    workers = int(min(most, num_envs * _measured[key] / _WORKER_SECONDS))
    return workers if workers > 1 else 0


def _start_measuring() -> Callable[..., float]:
    with open(os.devnull, "wb") as nowhere:
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
    Service.importing = True  # a module that calls make_vec on import must not set off a chain of workers
    return _gain


def _gain(factory: Callable[[], Any]) -> float:
    """The seconds of a step, with its share of resets, less twice those of sending its results.

    The quickest burst counts, since the others were slowed by first calls or by other programs.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with closing(factory()) as env:
            player, bursts = _Player(env), list[tuple[float, float]]()
            with suppress(Exception):  # not every environment takes every action of its space
                while len(bursts) < _BURSTS and (len(bursts) < 2 or min(bursts)[0] < _LONG_SECONDS):
                    bursts.append(player.burst())
    stepping, sending = map(min, zip(*bursts, strict=True))
    return float(stepping - 2 * sending)


class _Player:
    def __init__(self, env: Any) -> None:
        self._env = env
        leaves = as_space("The observation space", env.observation_space, opaque=True).leaves()
        self._pickles_obs = any(isinstance(leaf, Opaque) for _, leaf in leaves)
        self._info = env.reset(seed=0)[1]

    def burst(self) -> tuple[float, float]:
        """The mean seconds of stepping and of sending."""
        stepping = sending = 0.0
        steps, end = 0, time.perf_counter() + _BURST_SECONDS
        while not steps or time.perf_counter() < end:
            action, start = self._action(), time.perf_counter()
            obs, _, terminated, truncated, self._info = self._env.step(action)
            if terminated or truncated:
                obs, self._info = self._env.reset()
            stepped = time.perf_counter()
            if self._info or self._pickles_obs:
                loads(dumps((self._info, obs if self._pickles_obs else None)))
            stepping, sending = stepping + stepped - start, sending + time.perf_counter() - stepped
            steps += 1
        return stepping / steps, sending / steps

    def _action(self) -> Any:
        space = self._env.action_space
        if isinstance(space, spaces.Discrete) and "action_mask" in self._info:
            return space.sample(np.asarray(self._info["action_mask"], np.bool_).view(np.int8))
        return space.sample()
