"""Blocking probabilities with their intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrl._core.checks import as_generator, as_int, seed_words
from fastrl._core.optical.games import HEURISTICS, Games
from fastrl.optical._env import as_heuristic
from fastrl.optical._plan import Plan, TickTraffic

Policy = str | Callable[[NDArray[np.float32], NDArray[np.bool_]], ArrayLike]

RUNS = 20
_STUDENT_T = 2.093024  # the 97.5% point, with RUNS - 1 degrees of freedom


@dataclass(frozen=True)
class Blocking:
    """The share of requests that one policy lost at one load.

    Attributes:
        policy: The policy's name.
        load: In Erlang.
        mean: Lost requests over all requests, as a fraction.
        ci95: Half the width of the 95% Student-t interval over 20 independent runs.
        requests: How many were counted.
        offered: (nodes, nodes) counts of requests from each row's node to each column's.
        lost: How many of those were lost.
    """

    policy: str
    load: float
    mean: float
    ci95: float
    requests: int
    offered: NDArray[np.int64] = field(repr=False, compare=False)
    lost: NDArray[np.int64] = field(repr=False, compare=False)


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
        warmup: Requests that each run plays first, from an empty network, without counting them. The default
            is 3,000 or ten times the load, whichever is more.

    Examples:
        >>> result = blocking("nsfnet", wavelengths=16, load=100, requests=400_000, seed=0)
        >>> abs(result.mean - 0.0586) < 2 * result.ci95
        True
    """
    label, rule = as_policy(policy)
    counted = -(-as_int("requests", requests, 1, 2**60) // RUNS)
    plan = Plan(
        topology,
        wavelengths=wavelengths,
        load=load,
        k=k,
        order=order,
        spectrum=spectrum,
        traffic_matrix=traffic_matrix,
    )
    warmup = max(3000, math.ceil(10 * plan.erlangs)) if warmup is None else as_int("warmup", warmup)
    games, generator = Games(plan, RUNS), as_generator(seed)
    for game in range(RUNS):
        games.seed(game, seed_words(generator))
    games.reset()
    _play(games, rule, warmup)
    losses, tally = _play(games, rule, counted)
    shares, by_pair = losses / counted, tally.reshape(plan.topology.num_nodes, -1, 2)
    return Blocking(
        label,
        plan.erlangs,
        mean=float(shares.mean()),
        ci95=float(_STUDENT_T * shares.std(ddof=1) / math.sqrt(RUNS)),
        requests=RUNS * counted,
        offered=by_pair.sum(axis=2),
        lost=by_pair[..., 1],
    )


def as_policy(policy: Policy) -> tuple[str, Any]:
    """A name, and the function or the heuristic's number."""
    if callable(policy):
        return getattr(policy, "__name__", type(policy).__name__), policy
    heuristic = as_heuristic("policy", policy)
    return HEURISTICS[heuristic], heuristic


def _play(games: Games, rule: Any, requests: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The requests lost in each run, and the (pairs, 2) counts of those served and lost."""
    losses = np.zeros(RUNS, np.int64)
    tally = np.zeros((games.plan.topology.num_nodes**2, 2), np.int64)
    if callable(rule):
        obs, masks = games.observe()
        for _ in range(requests):
            pairs = games.pairs()
            rewards, obs, masks = games.step(rule(obs, masks))
            lost = (rewards < 0).astype(np.intp)
            losses += lost
            np.add.at(tally, (pairs, lost), 1)
    else:
        for game in range(RUNS):
            games.run(game, rule, requests, tally)
            losses[game] = tally[:, 1].sum() - losses.sum()
    return losses, tally
