"""Two policies against each other, on duplicate deals."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, Literal, Protocol

import numpy as np

from fastrl._core.checks import as_int, describe
from fastrl._util.statistics import t_half_width
from fastrl.agents._nn.arrays import Array
from fastrl.agents._nn.mlp import Layers
from fastrl.agents.cfr import _networks, _open_spiel
from fastrl.agents.cfr._game import Game, State
from fastrl.agents.cfr._rules import CHANCE, ENDED, MAX_MOVES, Rules
from fastrl.agents.cfr._settings import MAX_GAMES
from fastrl.agents.cfr._workers import Workers

# From the rules, B turns and their player to (B, A) numbers that are proportional to the probabilities.
Strategy = Callable[[Rules, Sequence[State], int], Array]


class Policy(Protocol):
    def action_probabilities(self, state: Any, /) -> Mapping[int, float]: ...


@dataclass(frozen=True)
class Match:
    """The outcome of `match`.

    Attributes:
        mean: The policy's payoff in a game, over all seats, in the game's own units.
        ci95: Half the width of the 95% Student-t interval of that mean, over the deals.
        games: How many were played.
    """

    mean: float
    ci95: float
    games: int

    def __str__(self) -> str:
        return f"{self.mean:+.4g} +/- {self.ci95:.2g}"


def match(
    game: str | Game,
    policy: Policy | Literal["uniform"],
    opponent: Policy | Literal["uniform"],
    *,
    games: int = 10_000,
    seed: int = 0,
) -> Match:
    """Play `policy` against `opponent`, with seats swapped on the same deals.

    Each deal is played once with `policy` in each seat and `opponent` in the others. Those games use the same
    random numbers, for chance and for the players, which takes much of the luck out of the mean.

    Args:
        game: An OpenSpiel game, a string that names one, or your own `Game`.
        policy: An `AveragePolicy` of this game, "uniform" for equal odds of all legal actions, or any object
            whose `action_probabilities(state)` maps actions to probabilities, as OpenSpiel's policies do.
        opponent: Likewise.
        games: How many to play. It is rounded up to whole deals.

    Example:
        >>> from fastrl.agents.cfr import CFRSettings, solve
        >>> solution = solve("kuhn_poker", CFRSettings(iterations=5, evaluations=0))
        >>> result = match("kuhn_poker", solution.policy, "uniform", games=4000)
        >>> result.mean > result.ci95, result.games
        (True, 4000)
    """
    games, seed, rules = as_int("games", games, 1, MAX_GAMES), as_int("seed", seed), Rules(game)
    if rules.players < 2:
        raise ValueError(f"game must have at least two players for a match, but {rules.name} has one.")
    sides = _as_strategy("policy", policy, rules), _as_strategy("opponent", opponent, rules)
    return play(rules, sides, games, seed)


def play(
    rules: Rules,
    sides: tuple[Strategy, Strategy],
    games: int,
    seed: int,
    pause: Callable[[], None] = lambda: None,
    workers: Workers | None = None,
) -> Match:
    """`match` without its checks. The deals go in rounds, each with a random stream of its own."""
    deals, size = math.ceil(games / rules.players), max(1, rules.batch // 2 // rules.players)
    rounds = (
        partial(_play_deals, sides=sides, deals=min(size, deals - first), seed=[seed, first])
        for first in range(0, deals, size)
    )
    results = workers.map(rounds, pause) if workers else (each(rules, pause=pause) for each in rounds)
    payoffs = np.concatenate(list(results))
    return Match(float(payoffs.mean()), t_half_width(payoffs), deals * rules.players)


def uniform(rules: Rules, states: Sequence[State], player: int) -> Array:
    return rules.mask(states)


def network(layers: Layers) -> Strategy:
    return partial(_by_network, layers)


def _by_network(layers: Layers, rules: Rules, states: Sequence[State], player: int) -> Array:
    inputs = rules.inputs(states, player)
    if not np.isfinite(odds := _networks.probabilities(layers, inputs, rules.legal(inputs))).all():
        raise FloatingPointError("A policy's network gave numbers that are not finite.")
    return odds


def _by_asking(name: str, policy: Any, rules: Rules, states: Sequence[State], player: int) -> Array:
    return rules.strategies(
        f"{name}.action_probabilities()", states, map(policy.action_probabilities, states)
    )


def _as_strategy(name: str, policy: Any, rules: Rules) -> Strategy:
    from fastrl.agents.cfr._policy import AveragePolicy

    if isinstance(policy, str) and policy == "uniform":
        return uniform
    if isinstance(policy, type) or not callable(getattr(policy, "action_probabilities", None)):
        error = ValueError if isinstance(policy, str) else TypeError
        raise error(
            f'{name} must be "uniform" or a policy, as from AveragePolicy.load, got {describe(policy)}.'
        )
    differences = ""
    if isinstance(policy, AveragePolicy):
        differences = rules.differences(policy._rules.description())
    elif rules.is_open_spiel and _open_spiel.is_game(other := getattr(policy, "game", None)):
        differences = rules.differences(rules.description() | {"game": _open_spiel.name(other)})
    if differences:
        raise ValueError(f"{name} must be a policy of the game that is played, but has {differences}.")
    return network(policy._layers) if type(policy) is AveragePolicy else partial(_by_asking, name, policy)


def _play_deals(
    rules: Rules,
    sides: tuple[Strategy, Strategy],
    deals: int,
    seed: list[int],
    pause: Callable[[], None] = lambda: None,
) -> Array:
    """The first side's mean payoff on each deal. The games advance together, by one move at a time."""
    deal, seat = np.divmod(np.arange(deals * rules.players), rules.players)
    # A deal's games read the same two rows, one for chance and one for the players, each at its own pace.
    draws = np.random.default_rng(seed).random((2, deals, MAX_MOVES + 1))
    used = np.zeros((2, len(deal)), int)
    payoffs, playing, moves = np.zeros(len(deal)), np.arange(len(deal)), 0
    states = [rules.start() for _ in playing]
    while states:
        pause()
        rules.check_length(moves)
        actions, going_on = np.zeros(len(states), np.int64), np.ones(len(states), bool)
        for mover, places in rules.by_mover(states).items():
            games, group = playing[places], [states[i] for i in places]
            if mover == ENDED:
                payoffs[games] = rules.returns(group)[np.arange(len(games)), seat[games]]
                going_on[places] = False
                continue
            row = int(mover != CHANCE)
            draw = draws[row, deal[games], used[row, games]]
            used[row, games] += 1
            if mover == CHANCE:
                outcomes, odds = rules.outcomes(group)
                actions[places] = outcomes[np.arange(len(games)), _pick(odds, draw)]
                continue
            odds = np.zeros((len(games), rules.actions))
            for strategy, its_turn in zip(sides, (seat[games] == mover, seat[games] != mover), strict=True):
                if its_turn.any():
                    odds[its_turn] = strategy(rules, list(compress(group, its_turn)), mover)
            actions[places] = _pick(odds, draw)
        states = list(map(rules.advance, compress(states, going_on), actions[going_on].tolist()))
        playing, moves = playing[going_on], moves + 1
    return payoffs.reshape(deals, -1).mean(1)


def _pick(odds: Array, draws: Array) -> Array:
    """A column of each row, by a number in [0, 1). Never one whose odds are 0."""
    ends = odds.cumsum(1)
    return (ends / ends[:, -1:] <= draws[:, None]).sum(1)
