"""Workers as Ray actors. A thread in the caller's process passes each request on, and its reply back."""

import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

from fastrl._util.extras import require
from fastrl.parallel._workers.serve import Service
from fastrl.parallel._workers.thread import ThreadWorker

_connecting = threading.Lock()
_actors_on_node: Counter[str] = Counter()  # how many of our actors each node has been given


def connect() -> ModuleType:
    """Use the Ray that is running, or else join the cluster at RAY_ADDRESS, or else start a private one."""
    ray = require("ray", extra="ray", purpose='backend="ray"')
    with _connecting:
        if not ray.is_initialized():
            os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
            address = os.environ.get("RAY_ADDRESS") or "local"
            with _sigterm_handler_kept():
                if address != "local":
                    ray.init(address)
                else:
                    with ray_on_loopback():
                        ray.init("local", include_dashboard=False)
    return ray


@contextmanager
def _sigterm_handler_kept() -> Iterator[None]:
    """`ray.init` installs a handler that exits at once, where the program's own may save its work first."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def ray_on_loopback() -> Iterator[None]:
    """Ray nodes that are started in this block bind to loopback and ask nothing of the network.

    `ray.init` has no argument for either. It swaps a loopback address for the machine's outward one unless
    clusters are switched off, by a variable that it reads on import. And its API server, which only the
    dashboard and the jobs need, asks cloud metadata services where it is even with usage statistics off.
    """
    from unittest.mock import patch

    from ray._private import node, ray_constants

    with (
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(node.Node, "start_api_server", lambda *args, **kwargs: None),
    ):
        yield


class _Actor(Service):
    def __init__(self, paths: list[str]) -> None:
        super().__init__()
        sys.path += [path for path in paths if path not in sys.path]


@cache
def _actor_class(ray: ModuleType) -> Any:
    # An actor that reserved a CPU would wait for ever on a cluster that has none to spare.
    return ray.remote(num_cpus=0)(_Actor)


def _least_loaded_node(ray: ModuleType) -> str:
    """The node with the most CPUs for each of our actors. Ray would place them at random."""
    cpus = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]}
    return max(cpus, key=lambda node: cpus[node] / (_actors_on_node[node] + 1))


class RayWorker(ThreadWorker):
    def __init__(self, ray: ModuleType, factory: bytes, paths: list[str]) -> None:
        self._ray = ray
        self._cause = "ended"
        self._check_connected()
        self._node = _least_loaded_node(ray)
        place = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(self._node, soft=False)
        self._actor = _actor_class(ray).options(scheduling_strategy=place).remote(paths)
        _actors_on_node[self._node] += 1
        super().__init__(factory, self._relay)

    def _check_connected(self) -> None:
        if not self._ray.is_initialized():  # any call would now start a new Ray, with Ray's own defaults
            raise ConnectionError("Ray has been shut down.")

    def _relay(self, request: bytes | bytearray) -> bytes:
        try:
            self._check_connected()
            return self._ray.get(self._actor.respond.remote(request))
        except Exception as error:
            self._cause = f"was lost with its Ray actor ({' '.join(str(error).split())})"
            raise EOFError from None

    def _kill(self) -> str:
        cause = self._cause
        _actors_on_node[self._node] -= 1
        if self._ray.is_initialized():
            self._ray.kill(self._actor)
        super()._kill()
        return cause
