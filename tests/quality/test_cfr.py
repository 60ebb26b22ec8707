"""The NashConv figures in docs/cfr.md."""

import statistics
import time

import pytest
from open_spiel.python.algorithms import exploitability

from fastrl.agents.cfr import CFRSettings, solve

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.mark.parametrize("seeds", [(0, 1, 2), (201, 202, 203)], ids=["tuned", "fresh"])
@pytest.mark.parametrize(("game", "goal"), [("kuhn_poker", 0.03), ("leduc_poker", 0.3)])
def test_the_median_of_three_seeds_reaches_the_goal(game, goal, seeds):
    values = []
    for seed in seeds:
        start = time.process_time()
        policy = solve(game, CFRSettings(seed=seed)).policy
        seconds = time.process_time() - start
        values.append(exploitability.nash_conv(policy.game, policy))
        print(f"\n{game}, seed {seed}: NashConv {values[-1]:.4f} in {seconds:.0f} CPU seconds", end="")
    assert statistics.median(values) < goal
