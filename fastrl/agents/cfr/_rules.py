"""A game's answers, checked and turned into arrays a batch of states at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from fastrl._core.checks import as_int, describe
from fastrl._core.lists import stack_pairs, stack_rows
from fastrl.agents._nn.arrays import Array
from fastrl.agents.cfr import _open_spiel
from fastrl.agents.cfr._game import Game, State

MAX_MOVES = 1000
CHANCE, ENDED = -1, -4  # in place of the player who moves, as in OpenSpiel
_BATCH = 1024  # states
_BATCH_VALUES = 1 << 19  # of their inputs, for a game with long tensors
_LARGEST = 1e30  # a difference of two still fits in float32


class Rules:
    """An OpenSpiel game or a user's own.

    A turn's inputs are its tensor, its player as one-hot and its legal actions as a mask. Turns with equal
    inputs are one information state.
    """

    def __init__(self, game: str | Game) -> None:
        self.game: Any = _open_spiel.load(game) if isinstance(game, str) else game
        game = self.game
        check_methods("game", game, Game)
        self.is_open_spiel = _open_spiel.is_game(game)
        self.name, self.hides_chance = type(game).__name__, False
        if self.is_open_spiel:
            _open_spiel.check_suitable(game)
            self.name, self.hides_chance = _open_spiel.name(game), _open_spiel.hides_chance(game)
        self.players = as_int("num_players()", self.game.num_players(), 1, 1000)
        self.actions = as_int("num_distinct_actions()", self.game.num_distinct_actions(), 1)
        self.features = as_int(
            "information_state_tensor_size()", self.game.information_state_tensor_size(), 1
        )
        self.width = self.features + self.players + self.actions

    @property
    def batch(self) -> int:
        """How many states to handle together."""
        return max(1, min(_BATCH, _BATCH_VALUES // self.width))

    def description(self) -> dict[str, Any]:
        """What a stored file knows its game by."""
        return {
            "game": self.name,
            "players": self.players,
            "actions": self.actions,
            "features": self.features,
        }

    def respelt(self, description: Mapping[str, Any]) -> dict[str, Any]:
        """A stored `description`, with this game's name in place of any other name of the same game."""
        same = self.is_open_spiel and _open_spiel.same_game(str(description.get("game")), self.name)
        return {**description, "game": self.name} if same else dict(description)

    def differences(self, description: Mapping[str, Any]) -> str:
        """What tells the game of a `description` from this one; empty if they are the same."""
        other = self.respelt(description)
        return "; ".join(
            f"{key} {other.get(key)!s:.500}, not {own}"
            for key, own in self.description().items()
            if other.get(key) != own
        )

    def start(self) -> State:
        state = self.game.new_initial_state()
        if not self.is_open_spiel:
            check_methods("new_initial_state()", state, State)
        return state

    def player(self, state: State) -> int:
        return as_int("current_player()", state.current_player(), 0, self.players - 1)

    def by_mover(self, states: Sequence[State]) -> dict[int, list[int]]:
        """The places in `states` of each player's turns, and those under `CHANCE` and `ENDED`."""
        places = defaultdict(list)
        if self.is_open_spiel:  # which tells all in one call
            movers = [int(state.current_player()) for state in states]
        else:
            movers = [
                ENDED if x.is_terminal() else CHANCE if x.is_chance_node() else self.player(x) for x in states
            ]
        for place, mover in enumerate(movers):
            places[mover].append(place)
        return places

    def advance(self, state: Any, action: int) -> State:
        """`state.child(action)` for a state that is needed no more, which spares OpenSpiel a copy."""
        if not self.is_open_spiel:
            return state.child(action)
        state.apply_action(action)
        return state

    def inputs(self, states: Sequence[State], player: int) -> Array:
        """(B, width) float32, for turns of one player."""
        tensors = [state.information_state_tensor(player) for state in states]
        tensor = _numbers("information_state_tensor()", tensors, self.features)
        large = np.abs(tensor) > 1  # counts of chips would drown out the flags
        tensor[large] = np.sign(tensor[large]) * (1 + np.log(np.abs(tensor[large])))
        inputs = np.zeros((len(states), self.width), np.float32)
        inputs[:, : self.features] = tensor
        inputs[:, self.features + player] = 1
        inputs[:, -self.actions :] = self.mask(states)
        return inputs

    def mask(self, states: Sequence[State]) -> Array:
        """(B, actions) bool: the legal actions of B turns."""
        expected = f"a list of integers from 0 to {self.actions - 1}, at least one"
        return _checked("legal_actions()", expected, self._mask, [state.legal_actions() for state in states])

    def legal(self, inputs: Array) -> Array:
        """The same mask, from the turns' inputs."""
        return inputs[:, -self.actions :] > 0

    def returns(self, states: Sequence[State]) -> Array:
        """(B, players)."""
        return _numbers("returns()", [state.returns() for state in states], self.players)

    def outcomes(self, states: Sequence[State]) -> tuple[Array, Array]:
        """Chance's actions and their probabilities, each (B, the most outcomes) and padded with zeros."""
        expected = "a list of (integer, probability) pairs whose probabilities sum to 1"
        return _checked("chance_outcomes()", expected, _padded, [state.chance_outcomes() for state in states])

    def strategies(self, name: str, states: Sequence[State], answers: Iterable[Any]) -> Array:
        """(B, actions), from a policy's mapping of actions to probabilities for each turn."""

        def convert(mappings: Sequence[Any]) -> Array | None:
            pairs = _padded([dict(mapping).items() for mapping in mappings])
            if pairs is None or pairs[0].min() < 0:
                return None
            table = np.zeros((len(mappings), self.actions))
            np.add.at(table, (np.arange(len(table))[:, None], pairs[0]), pairs[1])
            return table

        expected = f"a mapping from actions below {self.actions} to probabilities that sum to 1"
        table = _checked(name, expected, convert, list(answers))
        if (illegal := np.argwhere((table > 0) & ~self.mask(states))).size:
            turn, action = illegal[0]
            raise ValueError(
                f"{name} must give only legal actions a probability, but gave {table[turn, action]:g} to "
                f"action {action} where {describe(states[turn].legal_actions())} are legal."
            )
        return table

    def check_length(self, moves: int) -> None:
        if moves > MAX_MOVES:
            raise ValueError(f"game must end within {MAX_MOVES:,} moves, but a play of {self.name} went on.")

    def _mask(self, lists: Sequence[Any]) -> Array | None:
        counts = list(map(len, lists))
        actions = np.array(list(chain.from_iterable(lists)))
        if not min(counts) or actions.dtype.kind not in "iu" or actions.ndim != 1 or actions.min() < 0:
            return None
        mask = np.zeros((len(lists), self.actions), bool)
        mask[np.repeat(np.arange(len(lists)), counts), actions] = True
        return mask


def check_methods(name: str, value: object, protocol: type) -> None:
    if isinstance(value, type):
        raise TypeError(f"{name} must be an instance, got the class {value.__name__}.")
    needed = [method for method in vars(protocol) if not method.startswith("_")]
    if missing := [method for method in needed if not callable(getattr(value, method, None))]:
        raise TypeError(
            f"{name} must have the methods of fastrl.agents.cfr.{protocol.__name__}, "
            f"but {type(value).__name__} lacks {', '.join(missing)}."
        )


def _checked(
    name: str, expected: str, convert: Callable[[Sequence[Any]], Any], answers: Sequence[Any]
) -> Any:
    """`convert(answers)`. If that fails or gives None, the error shows the first answer at fault."""

    def attempt(some: Sequence[Any]) -> Any:
        try:
            return convert(some)
        except (LookupError, OverflowError, TypeError, ValueError):
            return None

    if (result := attempt(answers)) is not None:
        return result
    wrong = next((answer for answer in answers if attempt([answer]) is None), answers)
    raise ValueError(f"{name} must give {expected}, got {describe(wrong)}.")


def _numbers(name: str, answers: Sequence[Any], count: int) -> Array:
    def convert(rows: Sequence[Any]) -> Array | None:
        table = stack_rows(rows, count)
        return table if table.min() > -_LARGEST and table.max() < _LARGEST else None

    return _checked(name, f"{count} finite numbers", convert, answers)


def _padded(lists: Sequence[Any]) -> tuple[Array, Array] | None:
    actions, probabilities = stack_pairs(lists)
    sound = probabilities.min() >= 0 and np.abs(probabilities.sum(1) - 1).max() < 1e-4
    whole = np.abs(actions).max() < 2**53 and (actions == actions.round()).all()
    return (actions.astype(np.int64), probabilities) if sound and whole else None
