"""The game of Boyuan Yan's GRWA project, with its interface, on the compiled core."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrl._core.checks import as_choice, as_generator, as_int, as_real, describe, seed_words
from fastrl._core.optical.games import Games
from fastrl.optical._plan import MAX_ACTIONS, Plan, TickTraffic
from fastrl.optical._topology import Topology, as_topology

PAUSE = -1
ARRIVAL_OP_OT = 1  # GRWA's name for the default reward of a served request

Result = tuple[Any, float, bool, bool | None]


class RwaNetwork:
    """Which wavelengths are free, as `RwaGame.net`. It follows its game; a pickled one is a snapshot."""

    def __init__(self, topology: Topology, wave_num: int, pools: NDArray[np.int32], free: NDArray[np.uint64]):
        self.topology = topology
        self.wave_num = wave_num
        self._pools = pools
        self._free = free

    def free_wavelengths(self, path: Sequence[object]) -> list[int]:
        """Those that are free from end to end of a path, which is a list of node names."""
        bits = self._available(path)
        return [wavelength for wavelength in range(self.wave_num) if bits >> wavelength & 1]

    def exist_rw_allocation(self, path_list: Iterable[Sequence[object] | None]) -> tuple[bool, int, int]:
        """(True, path index, wavelength) for the first fit on the first path with one, or (False, -1, -1)."""
        for index, path in enumerate(path_list):
            if path is None:
                break
            if bits := self._available(path):
                return True, index, (bits & -bits).bit_length() - 1
        return False, -1, -1

    def _available(self, path: Sequence[object]) -> int:
        bits = -1
        for hop in pairwise(self.topology._path(path)):
            bits &= int.from_bytes(self._free[self._pools[hop]].astype("<u8").tobytes(), "little")
        return bits


class RwaGame:
    """Routing and wavelength assignment in whole ticks. `reset` and `step` both return four values.

    Action `p * wave_num + w` asks for candidate path p and wavelength w, and `NO_ACTION` for nothing.
    Action -1 pauses: nothing changes, and the result has no request, reward 0, done true and info None.

    Args:
        net_config: A `Topology`, a built-in name, a file or a networkx graph. May be passed as `net`.
        wave_num: Wavelengths on each link.
        rou: Requests are 1 + Poisson(rou) ticks apart.
        miu: They hold for 1 + Poisson(miu) ticks.
        max_iter: Requests in an episode.
        k: Candidate paths for each request.
        mode: "alg" observes the request's two node names, or two Nones. "learning" observes a float32 array
            (wave_num + k, nodes, nodes) in place of drawn images: the adjacency matrix of the links on which
            each wavelength is free, then that of each candidate path, all with the request's ends marked on
            the diagonal.
        img_width: Without effect, since nothing is drawn.
        img_height: Likewise.
        weight: None ranks paths by hops, and "weight" by length.
        step_over: "one_time" makes a step a tick, and "one_service" a request.
        reward: The reward for a request that is served.
        punish: The reward for one that is blocked. A tick without a request gives 1 for `NO_ACTION` and -1
            for anything else.
        seed: By default one is drawn from NumPy's global generator.
    """

    def __init__(
        self,
        net_config: object = None,
        wave_num: int = 10,
        rou: float = 5,
        miu: float = 100,
        max_iter: int = 1000,
        k: int = 1,
        mode: str = "alg",
        img_width: int | None = None,
        img_height: int | None = None,
        weight: str | None = None,
        step_over: str = "one_time",
        *,
        net: object = None,
        reward: float = ARRIVAL_OP_OT,
        punish: float = -1,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        if (net_config is None) == (net is None):
            raise TypeError("Give the topology once, either as net_config or as net.")
        if not (weight is None or (isinstance(weight, str) and weight == "weight")):
            raise ValueError(f"weight must be None or 'weight', got {describe(weight)}.")
        self._order = "hops" if weight is None else "length"
        self.mode = as_choice("mode", mode, ("alg", "learning"))
        self.step_over = as_choice("step_over", step_over, ("one_time", "one_service"))
        self.max_iter = as_int("max_iter", max_iter, 1)
        for name, value in (("reward", reward), ("punish", punish)):
            as_real(name, value)
        self._pay = {True: reward, False: punish}
        self._plan = Plan(
            as_topology(net, "net") if net_config is None else as_topology(net_config, "net_config"),
            wavelengths=as_int("wave_num", wave_num, 1, MAX_ACTIONS),
            load=TickTraffic(rou, miu),
            k=k,
            order=self._order,
        )
        self.wave_num, self.k, self.rou, self.miu = self._plan.wavelengths, self._plan.k, rou, miu
        self.NO_ACTION = self.k * self.wave_num
        self.time = 0
        self._games = Games(self._plan, 1)
        self._generator = as_generator(np.random.randint(2**63) if seed is None else seed)
        self._words = seed_words(0)
        self._begin()  # so that `net` shows a free network
        self._started = False
        self._left = 0

    @property
    def net(self) -> RwaNetwork:
        return RwaNetwork(self._plan.topology, self.wave_num, self._plan.pools, self._games.free_bits())

    def reset(self) -> Result:
        """Free every wavelength and start on new requests, with the clock at the first."""
        self._words = seed_words(self._generator)
        return self._begin()

    def again(self) -> Result:
        """Free every wavelength and replay the requests of the last `reset`."""
        return self._begin() if self._started else self.reset()

    def step(self, action: int) -> Result:
        """The observation, the reward, whether that was the last request, and whether one was decided."""
        action = as_int("action", action, PAUSE, self.NO_ACTION)
        if action == PAUSE:
            return self._observe(None), 0, True, None
        if not self._left:
            raise RuntimeError("No episode is under way: call reset() first.")
        games = self._games
        decides = self.time == games.request()[1]
        if decides:
            reward = self._pay[games.act(action)]
            self._left -= 1
            if not self._left:
                return self._observe(None), reward, True, True
            games.draw_request()
        else:
            reward = 1 if action == self.NO_ACTION else -1
        pair, arrival, _ = games.request()
        self.time = self.time + 1 if self.step_over == "one_time" else arrival
        games.release_until(self.time)
        return self._observe(pair if self.time == arrival else None), reward, False, decides

    def k_shortest_paths(self, source: object, target: object) -> list[Any]:
        """The candidate paths, best first, as lists of node names; [None] if `source` is None."""
        if source is None:
            return [None]
        return self._plan.topology.paths(source, target, k=self.k, order=self._order)

    def _begin(self) -> Result:
        self._games.restart(self._words)
        pair, self.time, _ = self._games.request()
        self._started, self._left = True, self.max_iter
        return self._observe(pair), 0, False, None

    def _observe(self, pair: int | None) -> Any:
        nodes = self._plan.topology.nodes
        ends = None if pair is None else divmod(pair, len(nodes))
        if self.mode == "alg":
            return (None, None) if ends is None else (nodes[ends[0]], nodes[ends[1]])
        pools = self._plan.pools
        words = self._games.free_bits().astype("<u8")
        free = np.unpackbits(words.view(np.uint8), axis=1, count=self.wave_num, bitorder="little")
        stack = np.zeros((self.wave_num + self.k, *pools.shape), np.float32)
        stack[: self.wave_num, pools >= 0] = free[pools[pools >= 0]].T
        if ends is not None:
            for layer, path in zip(stack[self.wave_num :], self._plan.routes.between(*ends), strict=False):
                layer[path[:-1], path[1:]] = layer[path[1:], path[:-1]] = 1
            stack[:, ends, ends] = 1
        return stack
