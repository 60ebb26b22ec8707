"""Solve a game of your own by Deep CFR. In this folder, `fastrl cfr own_game:Bluff` does the same.

Both players put in a chip, and the first draws a card that wins half the time. The first shows it or bets
another chip; after a bet, the second folds or calls. At the equilibrium, a losing card is bet one time in
three, and a bet is called two times in three.
"""

from dataclasses import dataclass

from fastrl.agents.cfr import CFRSettings, solve

LOSING, WINNING = 0, 1  # chance's actions
PASS, PAY = 0, 1  # the players': show or bet, fold or call


@dataclass(frozen=True)
class Hand:
    """The moves so far: the card, then each player's action."""

    moves: tuple[int, ...] = ()

    def child(self, action: int) -> "Hand":
        return Hand((*self.moves, action))

    def is_chance_node(self) -> bool:
        return not self.moves

    def chance_outcomes(self) -> list[tuple[int, float]]:
        return [(LOSING, 0.5), (WINNING, 0.5)]

    def current_player(self) -> int:
        return len(self.moves) - 1

    def legal_actions(self) -> list[int]:
        return [PASS, PAY]

    def information_state_tensor(self, player: int) -> list[float]:
        """The first player knows the card. The second knows only that there was a bet."""
        return [float(player == 0 and self.moves[0] == card) for card in (LOSING, WINNING)]

    def is_terminal(self) -> bool:
        return len(self.moves) == 3 or self.moves[1:] == (PASS,)

    def returns(self) -> list[float]:
        card, *actions = self.moves
        stake = 2 if actions == [PAY, PAY] else 1
        wins = card == WINNING or actions == [PAY, PASS]
        return [stake, -stake] if wins else [-stake, stake]


class Bluff:
    def num_players(self) -> int:
        return 2

    def num_distinct_actions(self) -> int:
        return 2

    def information_state_tensor_size(self) -> int:
        return 2

    def new_initial_state(self) -> Hand:
        return Hand()


def main(iterations: int = 80) -> None:
    solution = solve(Bluff(), CFRSettings(iterations=iterations))
    policy = solution.policy
    print(f"bluffs: {policy.action_probabilities(Hand((LOSING,)))[PAY]:.2f}")
    print(f"calls: {policy.action_probabilities(Hand((LOSING, PAY)))[PAY]:.2f}")
    print(f"NashConv: {solution.nash_conv:.3f}")


if __name__ == "__main__":
    main()
