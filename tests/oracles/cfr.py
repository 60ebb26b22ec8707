"""What external sampling estimates, by plain recursion over a whole tree."""

from collections import defaultdict

import numpy as np


def expected_samples(game, traverser, strategy):
    """The traverser's value, and the expected samples of one traversal.

    `strategy(state)` gives an array over all actions. The samples are two dictionaries, of regrets and of
    strategies, from (player, tensor) to the expected number of visits and the expected sum of targets.
    """
    regrets, strategies = (defaultdict(lambda: [0.0, 0.0]) for _ in range(2))

    def note(samples, state, reach, target):
        player = state.current_player()
        entry = samples[player, tuple(state.information_state_tensor(player))]
        entry[:] = entry[0] + reach, entry[1] + reach * target

    def value(state, reach):
        if state.is_terminal():
            return state.returns()[traverser]
        if state.is_chance_node():
            return sum(p * value(state.child(action), reach * p) for action, p in state.chance_outcomes())
        probabilities, own = strategy(state), state.current_player() == traverser
        values = {
            a: value(state.child(a), reach if own else reach * probabilities[a])
            for a in state.legal_actions()
        }
        mean = sum(probabilities[a] * v for a, v in values.items())
        if own:
            note(
                regrets,
                state,
                reach,
                np.array([values.get(a, mean) - mean for a in range(len(probabilities))]),
            )
        else:
            note(strategies, state, reach, probabilities)
        return mean

    return value(game.new_initial_state(), 1.0), regrets, strategies
