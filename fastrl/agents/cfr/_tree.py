"""Listing a game that is small enough for NashConv. Solving never needs this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastrl.agents._nn.arrays import Array
from fastrl.agents.cfr._game import State
from fastrl.agents.cfr._rules import Rules

_PLAYS = 32
_SURELY_LARGER = 100  # an estimate is this many times too high at most once in as many tries


class UnlistedError(Exception):
    """The game gets no NashConv, for the reason given."""


class Size(NamedTuple):
    """Numbers of histories: in the tree, and in one traversal while play is uniform."""

    tree: float
    traversal: float

    def of_traversals(self, count: int) -> float:
        """At most, since traversals share their nodes."""
        return min(self.tree, self.traversal * count)


def estimated_size(rules: Rules) -> Size:
    """Knuth's unbiased estimates, from random plays that also check the game's answers."""
    rng = np.random.default_rng(0)
    tree = traversals = 0.0
    for _ in range(_PLAYS):
        state, moves = rules.start(), 0
        alike, alike_in_traversals = 1.0, [1.0] * rules.players
        while True:
            tree, traversals = tree + alike, traversals + sum(alike_in_traversals)
            if state.is_terminal():
                break
            if state.is_chance_node():
                actions, probabilities = rules.outcomes([state])
                actions = actions[probabilities > 0]
            else:
                player = rules.player(state)
                actions = rules.legal(rules.inputs([state], player))[0].nonzero()[0]
                alike_in_traversals[player] *= len(actions)
            state, alike, moves = state.child(int(rng.choice(actions))), alike * len(actions), moves + 1
            rules.check_length(moves)
        rules.returns([state])
    return Size(tree / _PLAYS, traversals / _PLAYS / rules.players)


@dataclass
class InformationState:
    place: int
    number: int  # among its player's, from 1
    inputs: Array
    actions: list[int]
    after: tuple[int, int] | None  # the player's previous information state and action


@dataclass
class Tree:
    """A game's information states; for an OpenSpiel game by their strings.

    Attributes:
        efg: A user's game in Gambit's extensive-form format, which OpenSpiel reads. Information states are
            named by their place in `states`, and actions by their place among the legal ones.
    """

    histories: int = 0
    states: dict[Hashable, InformationState] = field(default_factory=dict)
    efg: list[str] = field(default_factory=list)
    _counts: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, rules: Rules, limit: int, estimate: float) -> Tree:
        too_large = UnlistedError(f"{rules.name} has more than max_histories ({limit:,}) histories")
        if estimate > _SURELY_LARGER * limit:
            raise too_large
        tree = cls()
        if not rules.is_open_spiel:
            tree.efg.append(f'EFG 2 R "game" {{ {_names(rules.players)} }}')
        stack: list[tuple[State, tuple[tuple[int, int] | None, ...]]] = [
            (rules.start(), (None,) * rules.players)
        ]
        while stack:
            state, last = stack.pop()
            tree.histories += 1
            if tree.histories + len(stack) > limit:
                raise too_large
            if state.is_terminal():
                tree._end(rules, state)
            elif state.is_chance_node():
                stack += [(state.child(action), last) for action in reversed(tree._chance(rules, state))]
            else:
                player = rules.player(state)
                known = tree._turn(rules, state, player, last[player])
                for action in reversed(known.actions):
                    now = (*last[:player], (known.place, action), *last[player + 1 :])
                    stack.append((state.child(action), now))
        return tree

    def _end(self, rules: Rules, state: State) -> None:
        if self.efg:
            payoffs = " ".join(f"{payoff:.17f}" for payoff in rules.returns([state])[0])
            self.efg.append(f't "" {self.histories} "" {{ {payoffs} }}')

    def _chance(self, rules: Rules, state: State) -> list[int]:
        if not self.efg:
            return [action for action, _ in state.chance_outcomes()]
        actions, probabilities = rules.outcomes([state])
        possible = probabilities > 0
        shares = enumerate(probabilities[possible] / probabilities.sum())
        outcomes = " ".join(f'"{index}" {share:.17f}' for index, share in shares)
        self.efg.append(f'c "" {self.histories} "" {{ {outcomes} }} 0')
        return actions[possible].tolist()

    def _turn(
        self, rules: Rules, state: State, player: int, after: tuple[int, int] | None
    ) -> InformationState:
        key: Hashable
        if rules.is_open_spiel:
            key = state.information_state_string(player)  # type: ignore[attr-defined]
        else:
            key = rules.inputs([state], player).tobytes()
        if (known := self.states.get(key)) is None:
            inputs = rules.inputs([state], player)
            actions = rules.legal(inputs)[0].nonzero()[0].tolist()
            self._counts[player] += 1
            known = InformationState(len(self.states), self._counts[player], inputs[0], actions, after)
            self.states[key] = known
        if known.after != after:
            raise UnlistedError(f"in {rules.name}, player {player} forgets what they once saw or did")
        if self.efg:
            actions_text = _names(len(known.actions))
            self.efg.append(f'p "" {player + 1} {known.number} "{known.place}" {{ {actions_text} }} 0')
        return known


def _names(count: int) -> str:
    return " ".join(f'"{number}"' for number in range(count))
