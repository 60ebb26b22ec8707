"""The average policy and its file. It acts in NumPy, without torch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl._core.checks import as_int
from fastrl._util.files import StrPath, as_path
from fastrl.agents._policy_file import FILE_NAME
from fastrl.agents._settings import as_widths
from fastrl.agents._spaces import Array
from fastrl.agents._tensor_file import DAMAGE, read_tensors, write_tensors
from fastrl.agents.cfr._game import Game, State
from fastrl.agents.cfr._layers import Layers, from_named, named
from fastrl.agents.cfr._rules import Rules, check_methods

try:
    from open_spiel.python.policy import Policy
except ModuleNotFoundError:  # a user's own game needs no OpenSpiel
    if not TYPE_CHECKING:

        class Policy:
            def __init__(self, game: Any, player_ids: list[int]) -> None:
                self.game, self.player_ids = game, player_ids


_KIND, _VERSION = "cfr_policy", 1


class AveragePolicy(Policy):  # type: ignore[misc]
    """Every player's average strategy, from `solve` or `load`.

    Where OpenSpiel is installed, this is an `open_spiel.python.policy.Policy`.
    """

    def __init__(self, _rules: Rules, _layers: Layers) -> None:
        super().__init__(_rules.game, list(range(_rules.players)))
        self._rules = _rules
        self._layers = _layers

    @classmethod
    def load(cls, path: StrPath, game: str | Game) -> AveragePolicy:
        """Read a policy file, or the one in a run's folder, that was trained on `game`."""
        file = as_path("path", path)
        if file.is_dir():
            file /= FILE_NAME
        if not file.is_file():
            raise FileNotFoundError(
                f"path must name a policy file, but there is no such file as {str(file)!r}."
            )
        description, arrays = read_tensors(file, _KIND, _VERSION)
        rules = Rules(game)
        # One game has many names, since a parameter may be spelt out or left at its default.
        saved, given = (
            {key: str(facts.get(key)).partition("(")[0] for key in rules.description()}
            for facts in (description, rules.description())
        )
        if differences := [
            f"{key} {saved[key]:.100}, not {given[key]}" for key in given if saved[key] != given[key]
        ]:
            raise ValueError(f"game must be the one of {str(file)!r}, which has {'; '.join(differences)}.")
        try:
            widths = (rules.width, *as_widths("hidden", description["hidden"]), rules.actions)
            return cls(rules, from_named(arrays, widths))
        except DAMAGE as error:
            raise ValueError(f"{str(file)!r} is a damaged policy file: {error}") from None

    def save(self, path: StrPath) -> None:
        """Write the policy. A reader finds the old file or the new one, never a part."""
        hidden = [len(bias) for bias in self._layers[1:-1:2]]
        description = {"version": _VERSION, **self._rules.description(), "hidden": hidden}
        write_tensors(path, _KIND, description, named(self._layers))

    def action_probabilities(self, state: State, player_id: int | None = None) -> dict[int, float]:
        """The probability of each legal action of the player who moves. `player_id` may only name them."""
        check_methods("state", state, State)
        if state.is_terminal() or state.is_chance_node():
            raise ValueError("state must be a player's turn, got one that is over or where chance moves.")
        player = self._rules.player(state)
        if player_id is not None and as_int("player_id", player_id) != player:
            raise ValueError(f"player_id must be {player}, whose turn it is, got {player_id}.")
        inputs = self._rules.inputs([state], player)
        actions = self._rules.legal(inputs)[0].nonzero()[0]
        return dict(zip(actions.tolist(), self._probabilities(inputs)[0, actions].tolist(), strict=True))

    def _probabilities(self, inputs: Array) -> Array:
        """(B, A) float64."""
        x = inputs.astype(np.float64)
        for index in range(0, len(self._layers), 2):
            x = (np.maximum(x, 0) if index else x) @ self._layers[index].T + self._layers[index + 1]
        x = np.where(self._rules.legal(inputs), x, -np.inf)
        x = np.exp(x - x.max(1, keepdims=True))
        return x / x.sum(1, keepdims=True)
