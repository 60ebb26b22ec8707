"""The average policy and its file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl._core.checks import as_int, refuse_values
from fastrl._util.files import StrPath
from fastrl._util.tensor_files import TensorFormat, blaming, read_tensors, write_tensors
from fastrl.agents._nn.arrays import Array, Weights
from fastrl.agents._nn.mlp import Layers, MLPSpec, as_widths, check_weights
from fastrl.agents._nn.policy_file import find_policy
from fastrl.agents.cfr._game import Game, State
from fastrl.agents.cfr._networks import probabilities
from fastrl.agents.cfr._rules import Rules, check_methods

try:
    from open_spiel.python.policy import Policy
except ModuleNotFoundError:  # a user's own game needs no OpenSpiel
    if not TYPE_CHECKING:

        class Policy:
            def __init__(self, game: Any, player_ids: list[int]) -> None:
                self.game, self.player_ids = game, player_ids


_FORMAT = TensorFormat("cfr_policy")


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
        file = find_policy(path)
        description, arrays = read_tensors(file, _FORMAT)
        rules = Rules(game)
        if differences := rules.differences(description):
            raise ValueError(f"game must be the one of {str(file)!r}, which has {differences}.")
        with blaming(file, "policy"):
            widths = (rules.width, *as_widths("hidden", description["hidden"]), rules.actions)
            return cls(rules, stored_layers(MLPSpec("", widths), arrays))

    def save(self, path: StrPath) -> None:
        """Write the policy. A reader finds the old file or the new one, never a part."""
        hidden = [len(bias) for bias in self._layers[1:-1:2]]
        names = MLPSpec("", (self._rules.width, *hidden, self._rules.actions)).shapes()
        weights = dict(zip(names, self._layers, strict=True))
        write_tensors(path, _FORMAT, self._rules.description() | {"hidden": hidden}, weights)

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
        return probabilities(self._layers, inputs, self._rules.legal(inputs))


def stored_layers(spec: MLPSpec, weights: Weights) -> Layers:
    check_weights(weights, spec.shapes())
    for name in spec.shapes():
        refuse_values(name, weights[name], ~np.isfinite(weights[name]), "finite numbers")
    return spec.layers(weights)
