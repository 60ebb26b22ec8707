"""Blocking probabilities with their intervals."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_generator, as_int
from fastrl._core.envs.stepper import Stepper
from fastrl._core.optical.games import Games
from fastrl._core.optical.heuristics import HEURISTICS
from fastrl.optical._env import as_heuristic
from fastrl.optical._plan import Plan, TickTraffic

_Function = Callable[[NDArray[np.float32], NDArray[np.bool_]], ArrayLike]
Policy = str | _Function

RUNS = 20
_STUDENT_T = 2.093024  # the 97.5% point, with RUNS - 1 degrees of freedom


@dataclass(frozen=True)
class Blocking:
    """The blocking probability of one policy at one load.

    Attributes:
        policy: The policy's name.
        load: In Erlang.
        mean: Blocked requests over all requests, as a fraction.
        ci95: Half the width of the 95% Student-t interval over 20 independent runs.
        requests: How many were counted.
        offered: (nodes, nodes) counts of requests from each row's node to each column's.
        lost: How many of those were blocked.
    """

    policy: str
    load: float
    mean: float
    ci95: float
    requests: int
    offered: NDArray[np.int64] = field(repr=False, compare=False)
    lost: NDArray[np.int64] = field(repr=False, compare=False)
    _settings: tuple[tuple[str, object], ...] = field(
        default=(), repr=False, compare=False
    )  # for saved tables


def blocking(
    topology: object,
    *,
    wavelengths: int,
    load: float | TickTraffic,
    k: int = 5,
    order: str = "hops",
    policy: Policy = "ksp_ff",
    requests: int = 1_000_000,
    seed: int | np.random.Generator | None = None,
    warmup: int | None = None,
    spectrum: str | None = None,
    traffic_matrix: ArrayLike | None = None,
) -> Blocking:
    """Measure a policy's blocking probability. One seed gives every policy the same requests.

    The options not listed here are those of `OpticalVectorEnv`.

    Args:
        policy: One of `HEURISTICS`, or a function from (N, A, F) observations and (N, A) masks to N actions.
        requests: How many to count, rounded up to share them evenly among 20 runs.
        warmup: Uncounted requests with which each run starts, from an empty network. The default
            is 3,000 or ten times the load, whichever is more.

    Examples:
        >>> result = blocking("nsfnet", wavelengths=16, load=100, requests=400_000, seed=0)
        >>> abs(result.mean - 0.0586) < 2 * result.ci95
        True
    """
    label, rule = as_policy(policy)
    counted = -(-as_int("requests", requests, 1, 2**60) // RUNS)
    plan = Plan(topology, wavelengths, load, k, order, spectrum, traffic_matrix)
    warmup = max(3000, math.ceil(10 * plan.erlangs)) if warmup is None else as_int("warmup", warmup)
    games = Games(plan, RUNS)
    stepper = Stepper(games, sys.maxsize, "NextStep")
    stepper.reset(dict.fromkeys(range(RUNS), as_generator(seed)))
    _simulate(games, stepper, rule, warmup, plan.topology.num_nodes)
    blocked, counts = _simulate(games, stepper, rule, counted, plan.topology.num_nodes)
    shares, by_pair = blocked / counted, counts.reshape(plan.topology.num_nodes, -1, 2)
    settings = {
        "k": plan.k,
        "order": order,
        "spectrum": plan.spectrum,
        "traffic": f"ticks {load.rou:g} {load.miu:g}" if isinstance(load, TickTraffic) else "poisson",
        "endpoints": "uniform" if traffic_matrix is None else "matrix",
        "warmup": warmup,
        "seed": None if isinstance(seed, np.random.Generator) else seed,
    }
    return Blocking(
        label,
        plan.erlangs,
        mean=float(shares.mean()),
        ci95=float(_STUDENT_T * shares.std(ddof=1) / math.sqrt(RUNS)),
        requests=RUNS * counted,
        offered=by_pair.sum(axis=2),
        lost=by_pair[..., 1],
        _settings=tuple(settings.items()),
    )


def as_policy(policy: Policy) -> tuple[str, _Function | int]:
    """A name, and the function or the heuristic's number."""
    if callable(policy):
        return getattr(policy, "__name__", type(policy).__name__), policy
    heuristic = as_heuristic("policy", policy)
    return HEURISTICS[heuristic], heuristic


def _simulate(
    games: Games, stepper: Stepper, rule: _Function | int, requests: int, nodes: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The requests blocked in each run, and the (pairs, 2) counts of those served and blocked."""
    blocked, counts = np.zeros(RUNS, np.int64), np.zeros((nodes**2, 2), np.int64)
    if callable(rule):
        obs, info = stepper.observe()
        for _ in range(requests):
            pairs = games.pairs()
            obs, rewards, _, _, info = stepper.step(rule(obs, info["action_mask"]))
            outcomes = (rewards < 0).astype(np.intp)
            blocked += outcomes
            np.add.at(counts, (pairs, outcomes), 1)
    else:
        for run in range(RUNS):
            games.simulate(run, rule, requests, counts)
            blocked[run] = counts[:, 1].sum() - blocked.sum()
    return blocked, counts
