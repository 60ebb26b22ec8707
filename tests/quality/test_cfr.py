"""The NashConv figures and the hold'em run in docs/cfr.md."""

import math
import statistics
import time

import pytest
from open_spiel.python.algorithms import exploitability

from fastrl.agents.cfr import CFRSettings, solve
from tests.cfr.games import HOLDEM

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.mark.parametrize("seeds", [(0, 1, 2), (201, 202, 203)], ids=["tuned", "fresh"])
@pytest.mark.parametrize(("game", "goal"), [("kuhn_poker", 0.02), ("leduc_poker", 0.2)])
def test_the_median_of_three_seeds_reaches_the_goal(game, goal, seeds):
    values = []
    for seed in seeds:
        start = time.process_time()
        policy = solve(game, CFRSettings(seed=seed)).policy
        seconds = time.process_time() - start
        values.append(exploitability.nash_conv(policy.game, policy))
        print(f"\n{game}, seed {seed}: NashConv {values[-1]:.4f} in {seconds:.0f} CPU seconds", end="")
    assert statistics.median(values) < goal


@pytest.mark.filterwarnings("ignore:NashConv is left out")
def test_a_holdem_run_gains_strength():
    settings = CFRSettings(
        iterations=20, traversals=200, updates=100, policy_updates=50, hidden=(128, 128), learning_rate=0.003
    )
    rows = [row for row in solve(HOLDEM, settings).metrics if not math.isnan(row["vs_uniform"])]
    for row in rows:
        figures = (f"{row[name]:+.1f} ± {row[f'{name}_ci95']:.1f}" for name in ("vs_uniform", "vs_earlier"))
        print(f"\n| {row['iteration']} | {' | '.join(figures)} |", end="")
    late = {name: statistics.mean(row[name] for row in rows[5:]) for name in rows[-1]}
    assert late["vs_uniform"] > max(late["vs_uniform_ci95"], rows[0]["vs_uniform"])
    assert late["vs_earlier"] > late["vs_earlier_ci95"]
