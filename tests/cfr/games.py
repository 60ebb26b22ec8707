"""Games for the tests, and settings that take no time."""

import runpy
from dataclasses import replace
from pathlib import Path

from fastrl.agents.cfr import CFRSettings
from tests.agents.files import weights_of

EXAMPLES = Path(__file__).parents[2] / "examples"
EXAMPLE = runpy.run_path(str(EXAMPLES / "own_game.py"))
HOLDEM = (
    "universal_poker(betting=nolimit,bettingAbstraction=fchpa,numPlayers=2,stack=200 200,blind=2 1,"
    "numRounds=4,firstPlayer=2 1 1 1,numSuits=4,numRanks=13,numHoleCards=2,numBoardCards=0 3 1 1)"
)


def quick(**changes):
    settings = CFRSettings(
        iterations=3, traversals=20, hidden=(8,), updates=3, policy_updates=3, batch_size=64,
        learning_rate=0.01, memory_mb=1, evaluations=1,
    )  # fmt: skip
    return replace(settings, **changes)


def outcome(solution):
    """The average policy's weights, and the metrics but for their timing."""
    return weights_of(solution.policy), [row | {"seconds": 0} for row in solution.metrics]


def bluff(**methods):
    """The example's game, with some methods of its states replaced."""
    state = type("Changed", (EXAMPLE["Hand"],), {"child": lambda s, a: state((*s.moves, a))} | methods)
    return type("Bluff", (EXAMPLE["Bluff"],), {"new_initial_state": lambda _: state()})()


class Disguised:
    """An OpenSpiel game, as a user's own."""

    def __init__(self, game):
        self._game = game

    def __getattr__(self, name):
        return getattr(self._game, name)


class Choice:
    """One player picks one of two payoffs."""

    def __init__(self, payoffs, picked=None):
        self.payoffs, self.picked = payoffs, picked

    def num_players(self):
        return 1

    def num_distinct_actions(self):
        return 2

    def information_state_tensor_size(self):
        return 1

    def new_initial_state(self):
        return self

    def is_terminal(self):
        return self.picked is not None

    def returns(self):
        return [self.payoffs[self.picked]]

    def is_chance_node(self):
        return False

    def chance_outcomes(self):
        return []

    def current_player(self):
        return 0

    def legal_actions(self):
        return [0, 1]

    def information_state_tensor(self, player):
        return [0]

    def child(self, action):
        return Choice(self.payoffs, action)
