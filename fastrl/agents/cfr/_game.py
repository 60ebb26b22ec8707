"""What the solver asks of a game."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol


class State(Protocol):
    """One history of a game. The methods are named as in OpenSpiel, and none changes the state."""

    def is_terminal(self) -> bool:
        """Whether the game is over."""

    def returns(self) -> Sequence[float]:
        """Each player's payoff, once it is over."""

    def is_chance_node(self) -> bool:
        """Whether chance moves next."""

    def chance_outcomes(self) -> Sequence[tuple[int, float]]:
        """Chance's actions with their probabilities."""

    def current_player(self) -> int:
        """Who moves next, counted from 0, if chance does not."""

    def legal_actions(self) -> Sequence[int]:
        """That player's actions, each from 0 to below `num_distinct_actions()`."""

    def information_state_tensor(self, player: int, /) -> Sequence[float]:
        """All that the player has seen and done, as `information_state_tensor_size()` numbers."""

    def child(self, action: int, /) -> State:
        """A new state, after the action."""


class Game(Protocol):
    """A game in which one player, or chance, moves at a time. OpenSpiel's sequential games are such games."""

    def num_players(self) -> int:
        """From 1 to 1,000, chance aside."""

    def num_distinct_actions(self) -> int:
        """One more than the largest action of any player."""

    def information_state_tensor_size(self) -> int:
        """The length of each information-state tensor."""

    def new_initial_state(self) -> State:
        """The state before the first move."""
