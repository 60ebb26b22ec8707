"""Deep CFR beside OpenSpiel's solver in torch."""

import subprocess
import sys

import numpy as np
import pyspiel
import pytest
import torch
from open_spiel.python.algorithms import exploitability
from open_spiel.python.pytorch.deep_cfr import DeepCFRSolver

from benchmarks.rows import Figure, Race
from fastrl.agents.cfr import CFRSettings, solve
from fastrl.agents.cfr._networks import torch_ready
from fastrl.agents.cfr._rules import Rules
from fastrl.agents.cfr._solver import Solver
from tests.cfr.games import HOLDEM

SECTION = "Deep CFR"
WHO = ["fastrl", "OpenSpiel"]
HIDDEN = (64, 64)
GOAL = 0.8
# The quickest of the settings that were tried. It also starts each fit from its last weights.
PEER = {
    "num_iterations": 30, "num_traversals": 150, "learning_rate": 5e-3, "memory_capacity": 300_000,
    "advantage_network_layers": HIDDEN, "advantage_network_train_steps": 75, "batch_size_advantage": 512,
    "policy_network_layers": HIDDEN, "policy_network_train_steps": 1000, "batch_size_strategy": 1024,
    "reinitialize_advantage_networks": False, "seed": 0,
}  # fmt: skip
TRAVERSALS = {
    "leduc_poker": (1000, Race(SECTION, "A traversal of Leduc poker, of 1,000 for each player", target=8)),
    HOLDEM: (100, Race(SECTION, "A traversal of no-limit hold'em, of 100 for each player")),
}


@pytest.fixture(autouse=True)
def one_thread():
    with torch_ready(1):
        yield


def our_traversals(game, count):
    solver, rng = Solver(Rules(game), CFRSettings(traversals=count, hidden=HIDDEN)), np.random.default_rng(0)

    def run():
        for player in range(2):
            solver._traverse(player, rng, lambda: None)
            solver.store.deliveries = 0
        return len(solver.store.buffer[-1])

    return run


def their_traversals(game, count):
    solver = DeepCFRSolver(game, advantage_network_layers=HIDDEN, memory_capacity=100_000)
    for network in solver._advantage_networks:  # equal regrets, so that it plays as our new networks do
        torch.nn.init.zeros_(network.model[-1].weight)
        torch.nn.init.ones_(network.model[-1].bias)

    def run():
        for player in range(2):
            for _ in range(count):
                solver._traverse_game_tree(solver._root_node, player)
        return len(solver.strategy_buffer)

    return run


@pytest.mark.parametrize("who", WHO)
@pytest.mark.parametrize("name", TRAVERSALS, ids=["leduc", "holdem"])
def test_cfr_traversals(race, sized, name, who):
    """Both play uniformly, through networks of one size, and store their rows."""
    count, row = TRAVERSALS[name]
    count, make = sized(count, 2), our_traversals if who == "fastrl" else their_traversals
    game = pyspiel.load_game(name)
    make(game, 1)()  # compiles
    assert race(row, who, make(game, count), items=2 * count, rounds=9 if who == "fastrl" else 1)


@pytest.mark.parametrize("who", WHO)
def test_cfr_to_a_goal(benchmark, race, sized, who):
    """Each runs the iterations that it needs, and NashConv is computed afterwards."""
    game, timed = pyspiel.load_game("leduc_poker"), sized(True, False)
    row = Race(SECTION, f"Reaching NashConv {GOAL} on Leduc poker (OpenSpiel is stopped near it)", target=5)
    if who == "fastrl":
        iterations = 1
        if timed:
            rows = solve(game, CFRSettings(iterations=20, evaluations=20)).metrics
            iterations = next(row["iteration"] for row in rows if row["nash_conv"] <= GOAL)
        settings = CFRSettings(iterations=iterations, evaluations=0)
        policy = race(row, who, lambda: solve(game, settings).policy, rounds=3)
    else:
        policy = DeepCFRSolver(
            game, **sized(PEER, {"num_iterations": 1, "num_traversals": 2, "memory_capacity": 9})
        )
        race(row, who, policy.solve, rounds=1)
    if timed:  # the peer may end a little short of the goal, which only flatters it
        reached = benchmark.extra_info["nash_conv"] = exploitability.nash_conv(game, normalised(policy))
        assert reached <= (GOAL if who == "fastrl" else 1.5 * GOAL)


def normalised(policy):
    """The peer gives illegal actions some of its probability."""
    table = policy.to_tabular()
    table.action_probability_array /= table.action_probability_array.sum(1, keepdims=True)
    return table


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_cfr_memory(record, sized):
    """The reservoirs are full after a few iterations, and the rest must add next to nothing."""
    if sized(False, True):
        pytest.skip("needs a process of its own and a run of some length")
    code = f"""
from pathlib import Path
from fastrl.agents.cfr import CFRSettings, solve

def note(row):
    peaks.append(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3)

peaks = []
settings = CFRSettings(iterations=12, traversals=100, memory_mb=16, evaluations=0)
rows = solve({HOLDEM!r}, settings, on_progress=note).metrics
assert rows[5]["rows"] == rows[-1]["rows"]
print(peaks[-1] - peaks[5])
"""
    work = "Growth of peak memory on hold'em from iteration 6 to 12, with full reservoirs"
    record(Figure(SECTION, work, "MB"), lambda: float(subprocess.check_output([sys.executable, "-c", code])))
