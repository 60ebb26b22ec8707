"""The Gymnasium environments: one request a step, with features and a mask for every action."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_choice, as_int, describe, seed_words
from fastrl._core.optical.games import FEATURES, HEURISTICS, Games
from fastrl.optical._plan import Plan, TickTraffic
from fastrl.parallel._conventions import as_autoreset_mode, as_seed, as_seeds, split_options

Observations = NDArray[np.float32]


def as_heuristic(name: str, value: object) -> int:
    """The core's number for a heuristic. "KSP-FF" is taken for "ksp_ff"."""
    if isinstance(value, str) and (spelled := value.lower().replace("-", "_")) in HEURISTICS:
        return HEURISTICS.index(spelled)
    return HEURISTICS.index(as_choice(name, value, HEURISTICS))


class OpticalVectorEnv(VectorEnv[Observations, Any, Any]):
    """N games of routing and wavelength assignment, stepped together in compiled code.

    Action `p * wavelengths + w` puts the waiting request on candidate path p and wavelength w, and the last
    action refuses it. A served request pays 1. One that is refused, or put where it does not fit, is lost
    and pays -1. An observation is (A, F) float32: a row of `FEATURES` for each action. `info["action_mask"]`
    and `action_masks()` say which actions fit; refusing always does.

    Args:
        topology: A `Topology`, a built-in name, a file or a networkx graph.
        num_envs: The number of games. With `reset(seed=s)`, game i has the seed s + i.
        wavelengths: On each link.
        load: Poisson traffic in Erlang over the whole network, or a `TickTraffic`.
        k: Candidate paths for each pair of nodes.
        order: "hops" or "length", by which the candidates are ranked.
        spectrum: "shared" by the two directions of a link, or "per_direction". The default is shared, unless
            the topology is directed.
        traffic_matrix: (nodes, nodes) relative rates from row to column. By default all pairs are alike.
        episode_length: Requests until an episode is truncated. Each starts from an empty network.
        autoreset_mode: Any of Gymnasium's three. All the games end together.
    """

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
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self.num_envs = as_int("num_envs", num_envs, 1)
        self._episode_length = as_int("episode_length", episode_length, 1)
        self.metadata = {"autoreset_mode": as_autoreset_mode(autoreset_mode), "render_modes": []}
        self._mode = self.metadata["autoreset_mode"]
        plan = Plan(
            topology,
            wavelengths=wavelengths,
            load=load,
            k=k,
            order=order,
            spectrum=spectrum,
            traffic_matrix=traffic_matrix,
        )
        self._games = Games(plan, self.num_envs)
        self.topology = plan.topology
        self.single_observation_space = _observation_space(plan)
        self.single_action_space = gym.spaces.Discrete(plan.k * plan.wavelengths + 1)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._steps = -1  # until the first reset

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        self._check_open()
        seeds = as_seeds(seed, self.num_envs)
        if not split_options(options, self.num_envs, started=True)[0].all():
            raise ValueError("reset_mask must be true for every game, since all of them end together.")
        for game, each in enumerate(seeds):
            if each is not None or self._steps < 0:  # otherwise the game carries on with its stream
                self._games.seed(game, seed_words(each))
        return self._restart()

    def step(self, actions: ArrayLike) -> tuple[Observations, Any, Any, Any, dict[str, Any]]:
        self._check_running()
        terminated, truncated = np.zeros(self.num_envs, np.bool_), np.zeros(self.num_envs, np.bool_)
        if self._steps == self._episode_length:
            if self._mode is AutoresetMode.DISABLED:
                raise gym.error.ResetNeeded("The episode has ended: call reset() before step().")
            self._games.checked(actions)
            obs, info = self._restart()
            return obs, np.zeros(self.num_envs), terminated, truncated, info
        rewards, obs, masks = self._games.step(actions)
        self._steps += 1
        info = self._info(masks)
        if self._steps == self._episode_length:
            truncated[:] = True
            if self._mode is AutoresetMode.SAME_STEP:
                final = {"final_obs": np.fromiter(obs, object, self.num_envs), "final_info": info}
                obs, info = self._restart()
                info |= final | {"_final_obs": truncated.copy(), "_final_info": truncated.copy()}
        return obs, rewards, terminated, truncated, info

    def action_masks(self) -> NDArray[np.bool_]:
        """(N, A), true for the actions that serve the waiting request, and for refusing it."""
        self._check_running()
        return self._games.masks()

    def heuristic_actions(self, policy: str = "ksp_ff") -> NDArray[np.int64]:
        """The (N,) actions that one of `HEURISTICS` would take now."""
        self._check_running()
        return self._games.suggest(as_heuristic("policy", policy))

    def requests(self) -> NDArray[np.int64]:
        """(N, 2), the source and destination of each waiting request, as indices into `topology.nodes`."""
        self._check_running()
        return np.stack(np.divmod(self._games.pairs(), self.topology.num_nodes), axis=1)

    def _restart(self) -> tuple[Observations, dict[str, Any]]:
        self._games.reset()
        self._steps = 0
        obs, masks = self._games.observe()
        return obs, self._info(masks)

    def _info(self, masks: NDArray[np.bool_]) -> dict[str, Any]:
        return {"action_mask": masks, "_action_mask": masks[:, -1].copy()}

    def _check_open(self) -> None:
        if self.closed:
            raise gym.error.ClosedEnvironmentError("The environment is closed.")

    def _check_running(self) -> None:
        self._check_open()
        if self._steps < 0:
            raise gym.error.ResetNeeded("No episode has started: call reset() first.")


class OpticalEnv(gym.Env[Observations, Any]):
    """One game of `OpticalVectorEnv`, with the same options. It is registered as "fastrl/RWA-v0"."""

    def __init__(self, topology: object, *, render_mode: None = None, **options: Any) -> None:
        if render_mode is not None:
            raise TypeError(f"render_mode must be None, since nothing is drawn, got {describe(render_mode)}.")
        self._vector = OpticalVectorEnv(topology, 1, autoreset_mode=AutoresetMode.DISABLED, **options)
        self.topology = self._vector.topology
        self.observation_space = self._vector.single_observation_space
        self.action_space = self._vector.single_action_space
        self._refuse = self._vector._games.plan.k * self._vector._games.plan.wavelengths

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        seed = None if seed is None else as_seed("seed", seed)
        obs, info = self._vector.reset(seed=seed, options=options)
        super().reset(seed=seed)
        return obs[0], {"action_mask": info["action_mask"][0]}

    def step(self, action: Any) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        action = as_int("action", action, 0, self._refuse)
        obs, rewards, _, truncated, info = self._vector.step(np.array([action]))
        return obs[0], float(rewards[0]), False, bool(truncated[0]), {"action_mask": info["action_mask"][0]}

    def action_masks(self) -> NDArray[np.bool_]:
        """(A,), as sb3-contrib's MaskablePPO asks for it."""
        return self._vector.action_masks()[0]


def _observation_space(plan: Plan) -> gym.spaces.Box:
    hops = int(np.diff(plan.routes.first_hop).max())
    neighbours = 2 * hops * int(np.bincount(plan.ends.ravel()).max())
    limits = {"hops": hops, "congestion": hops, "neighbours": neighbours}
    high = np.array([limits.get(feature, 1) for feature in FEATURES], np.float32)
    return gym.spaces.Box(np.float32(0), np.tile(high, (plan.k * plan.wavelengths + 1, 1)))
