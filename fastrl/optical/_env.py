"""The Gymnasium environments: one request a step, with features and a mask for every action."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_choice, as_int
from fastrl._core.optical.games import Games
from fastrl._core.optical.heuristics import HEURISTICS
from fastrl._core.optical.observations import FEATURES
from fastrl.envs._native import NativeVectorEnv
from fastrl.envs._single import SingleEnv, check_no_rendering
from fastrl.optical._plan import Plan, TickTraffic


def as_heuristic(name: str, value: object) -> int:
    """The core's number for a heuristic. "KSP-FF" is taken for "ksp_ff"."""
    if isinstance(value, str) and (spelled := value.lower().replace("-", "_")) in HEURISTICS:
        return HEURISTICS.index(spelled)
    return HEURISTICS.index(as_choice(name, value, HEURISTICS))


class OpticalVectorEnv(NativeVectorEnv):
    """N environments of routing and wavelength assignment, stepped together in compiled code.

    Action `p * wavelengths + w` puts the waiting request on candidate path p and wavelength w, and the last
    action rejects it. The reward is 1 for a served request, and -1 for a blocked one: rejected, or put where
    it does not fit. An observation is (A, F) float32: a row of `FEATURES` for each action.
    `info["action_mask"]` and `action_masks()` say which actions fit; rejecting always does.

    Args:
        topology: A `Topology`, a built-in name, a file or a networkx graph.
        num_envs: How many environments. With `reset(seed=s)`, environment i has the seed s + i.
        wavelengths: On each link.
        load: Poisson traffic in Erlang over the whole network, or a `TickTraffic`.
        k: Candidate paths for each pair of nodes.
        order: "hops" or "length", by which the candidates are ranked.
        spectrum: "shared" by the two directions of a link, or "per_direction". The default is shared, unless
            the topology is directed.
        traffic_matrix: (nodes, nodes) relative rates from row to column. By default all pairs are alike.
        episode_length: Requests until an episode is truncated. The next episode keeps its connections.
        warmup: Requests that first fit routes at the first reset and at each seeded one, to fill the network.
            The default is five times the load, and at least 300. With 0, every episode starts empty.
        autoreset_mode: Any of Gymnasium's three.
    """

    single_action_space: gym.spaces.Discrete
    _closed_error = gym.error.ClosedEnvironmentError

    def __init__(
        self,
        topology: object,
        num_envs: int,
        *,
        wavelengths: int,
        load: float | TickTraffic,
        k: int = 5,
        order: str = "hops",
        spectrum: str | None = None,
        traffic_matrix: ArrayLike | None = None,
        episode_length: int = 1000,
        warmup: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        num_envs = as_int("num_envs", num_envs, 1)
        episode_length = as_int("episode_length", episode_length, 1)
        plan = Plan(topology, wavelengths, load, k, order, spectrum, traffic_matrix)
        self.topology = plan.topology
        # After five mean holding times, the requests under way are within 1% of their steady number.
        warmup = max(300, math.ceil(5 * plan.erlangs)) if warmup is None else as_int("warmup", warmup)
        self._games = Games(plan, num_envs, warmup)
        action_space = gym.spaces.Discrete(plan.k * plan.wavelengths + 1)
        super().__init__(num_envs, _observation_space(plan), action_space, episode_length, autoreset_mode)

    def action_masks(self) -> NDArray[np.bool_]:
        """(N, A), true for the actions that serve the waiting request, and for rejecting it."""
        self._check_started()
        return self._games.masks()

    def heuristic_actions(self, policy: str = "ksp_ff") -> NDArray[np.int64]:
        """The (N,) actions that one of `HEURISTICS` would take now."""
        self._check_started()
        return self._games.heuristic_actions(as_heuristic("policy", policy))

    def requests(self) -> NDArray[np.int64]:
        """(N, 2), the source and destination of each waiting request, as indices into `topology.nodes`."""
        self._check_started()
        return np.stack(np.divmod(self._games.pairs(), self.topology.num_nodes), axis=1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_steps" in state:  # the first release stored one step count for all, and -1 before a reset
            steps, limit = state.pop("_steps"), state.pop("_episode_length")
            state |= {"_stepper": steps >= 0, "_elapsed": steps, "_over": steps == limit}
            state |= {"_limit": limit, "autoreset_mode": state.pop("_mode")}
        super().__setstate__(state)

    def _make_dynamics(self) -> Games:
        return self._games

    def _reset_options(self, options: Mapping[str, Any]) -> None:
        """Options are ignored."""

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return super()._arrays() | {"state": self._games.saved()}

    def _load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._games.load(arrays["state"])
        self._stepper.elapsed[:], self._stepper.done[:] = arrays["elapsed"], arrays["done"]


class OpticalEnv(SingleEnv):
    """One environment of `OpticalVectorEnv`, with the same options. It is registered as "fastrl/RWA-v0"."""

    _vector: OpticalVectorEnv

    def __init__(self, topology: object, *, render_mode: None = None, **options: Any) -> None:
        check_no_rendering(render_mode)
        super().__init__(OpticalVectorEnv(topology, 1, autoreset_mode=AutoresetMode.DISABLED, **options))
        self.topology = self._vector.topology

    def action_masks(self) -> NDArray[np.bool_]:
        """(A,), as sb3-contrib's MaskablePPO asks for it."""
        return self._vector.action_masks()[0]


def _observation_space(plan: Plan) -> gym.spaces.Box:
    hops = int(np.diff(plan.routes.first_hop).max())
    neighbours = 2 * hops * int(np.bincount(plan.ends.ravel()).max())
    limits = {"hops": hops, "congestion": hops, "neighbours": neighbours}
    high = np.array([limits.get(feature, 1) for feature in FEATURES], np.float32)
    return gym.spaces.Box(np.float32(0), np.tile(high, (plan.k * plan.wavelengths + 1, 1)))
