"""Deep CFR beside OpenSpiel's solver in torch, a whole run, and the gain from workers."""

import time

import pyspiel
import pytest
import torch
from open_spiel.python.algorithms import exploitability
from open_spiel.python.pytorch.deep_cfr import DeepCFRSolver

from benchmarks.trainers import HOLDEM
from fastrl._bench.rows import CFR, Figure, Race
from fastrl.agents.cfr import CFRSettings, solve

pytestmark = pytest.mark.usefixtures("one_torch_thread")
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
LEDUC = Race(CFR, "A traversal of Leduc poker, 1,000 per player", 8, headline="Deep CFR traversal, Leduc")
TRAVERSALS = {
    "leduc_poker": (1000, LEDUC),
    HOLDEM: (100, Race(CFR, "A traversal of no-limit hold'em, 100 per player")),
}


def our_traversals(game, count):
    """One iteration with the least fitting. The learning rate is 0 in float32, so play stays uniform."""
    settings = CFRSettings(
        iterations=1, traversals=count, hidden=HIDDEN, evaluations=0,
        updates=1, policy_updates=1, batch_size=1, learning_rate=1e-300,
    )  # fmt: skip
    return lambda: solve(game, settings).metrics[-1]["rows"]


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
    """Both play uniformly, through networks of one size, and store a sample for most traversals."""
    count, row = TRAVERSALS[name]
    count, make = sized(count, 2), our_traversals if who == "fastrl" else their_traversals
    game = pyspiel.load_game(name)
    make(game, 1)()  # compiles
    assert race(row, who, make(game, count), items=2 * count, rounds=9 if who == "fastrl" else 1) >= count


class GoalReachedError(Exception):
    """Stops a run, with the number of its iterations."""


def iterations_to_goal(game):
    def stop_at_goal(row):
        if row["nash_conv"] <= GOAL:
            raise GoalReachedError(row["iteration"])

    with pytest.raises(GoalReachedError) as reached:
        solve(game, CFRSettings(iterations=20, evaluations=20), on_progress=stop_at_goal)
    return reached.value.args[0]


@pytest.mark.parametrize("who", WHO)
def test_cfr_to_a_goal(benchmark, race, sized, who):
    """Each runs the iterations that it needs, and NashConv is computed afterwards."""
    game, timed = pyspiel.load_game(sized("leduc_poker", "kuhn_poker")), sized(True, False)
    row = Race(CFR, f"Reaching NashConv {GOAL} on Leduc poker (OpenSpiel is stopped near it)", target=5)
    if who == "fastrl":
        settings = CFRSettings(iterations=iterations_to_goal(game) if timed else 2, evaluations=0)
        policy = race(row, who, lambda: solve(game, settings).policy, rounds=3)
    else:
        options = sized(PEER, {"num_iterations": 1, "num_traversals": 2, "memory_capacity": 9})
        policy = DeepCFRSolver(game, **options)
        race(row, who, policy.solve, rounds=1)
    reached = benchmark.extra_info["nash_conv"] = exploitability.nash_conv(game, normalised(policy))
    assert reached <= (GOAL if who == "fastrl" else 1.5 * GOAL)  # the peer may stop short, which flatters it


def test_cfr_whole_run(race, sized):
    """With its ten evaluations. `make bench-compare` sets this beside another commit."""
    game = sized("leduc_poker", "kuhn_poker")
    solve(game, CFRSettings(iterations=1, traversals=1, evaluations=0))  # imports
    settings = CFRSettings(iterations=sized(80, 2))
    row = Race(CFR, "A whole run on Leduc poker with the default settings")
    assert race(row, "fastrl", lambda: solve(game, settings), rounds=1).nash_conv < sized(0.2, 0.9)


def test_cfr_two_workers(record, sized):
    """The default settings but for their length. The time includes starting the workers."""
    options = sized({"iterations": 4}, {"iterations": 1, "traversals": 2}, compared={"iterations": 1})
    losses = set()

    def seconds(workers):
        start = time.perf_counter()
        solution = solve(HOLDEM, CFRSettings(**options, evaluations=0, workers=workers))
        losses.add(solution.metrics[-1]["policy_loss"])
        return time.perf_counter() - start

    work = "4 iterations of no-limit hold'em: speed-up of 2 workers over 1"
    figure = Figure(CFR, work, "x", at_least=1.6, higher_is_better=True)
    record(figure, lambda: seconds(1) / seconds(2))
    assert len(losses) == 1


def normalised(policy):
    """The peer gives illegal actions some of its probability."""
    table = policy.to_tabular()
    table.action_probability_array /= table.action_probability_array.sum(1, keepdims=True)
    return table
