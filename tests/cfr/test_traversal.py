"""External sampling, against its definition."""

import gc
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pyspiel
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_equal

from fastrl.agents import Interrupted
from fastrl.agents.cfr import AveragePolicy, _rules, _traversal, solve
from fastrl.agents.cfr._networks import strategy
from fastrl.agents.cfr._rules import Rules
from fastrl.agents.cfr._traversal import Traversals, share_out
from tests.agents.files import weights_of
from tests.cfr.games import Choice, bluff, outcome, quick
from tests.cfr.interrupts import ctrl_c_at_poll
from tests.oracles.cfr import expected_samples


def traverse(rules, traverser, play, count, repeats=1, pause=lambda: None, shards=1):
    """The mean value, and for each memory the visits and the sums of targets of one traversal."""
    kept = defaultdict(lambda: defaultdict(lambda: [0.0, 0.0]))

    def keep(memory, rows):
        for inputs, target, weight in zip(*rows, strict=True):
            entry = kept[memory][inputs[rules.features :].argmax(), tuple(inputs[: rules.features])]
            share = float(weight) / count / repeats / shards
            entry[:] = entry[0] + share, entry[1] + share * target

    traversals = Traversals(rules, traverser, play, keep, pause, np.random.default_rng(0))
    spans = list(pairwise(np.arange(shards + 1) / shards))
    return np.mean([traversals.run(count, span) for span in spans * repeats]), kept


def arbitrary(rules):
    matrix = np.random.default_rng(1).normal(0, 0.3, (rules.width, rules.actions))

    def play(_, inputs):
        odds = np.exp(inputs @ matrix) * rules.legal(inputs)
        return odds / odds.sum(1, keepdims=True)

    return play


@pytest.mark.parametrize(
    ("game", "traverser", "count", "shards", "repeats", "batch", "tolerance"),
    [
        ("leduc_poker", 1, 10**12, 1, 1, 1024, 1e-6),
        ("leduc_poker", 0, 10**11, 37, 1, 1024, 1e-6),
        ("kuhn_poker(players=3)", 2, 10**12, 1, 1, 3, 1e-6),
        ("kuhn_poker", 1, 10**11, 60, 1, 1024, 1e-6),  # finer than the deals, and with ends in common
        ("kuhn_poker", 0, 1, 1, 500, 1024, 0.08),
        ("kuhn_poker", 1, 1, 7, 100, 2, 0.04),
        ("kuhn_poker", 1, 7, 1, 200, 2, 0.03),
    ],
)
def test_samples_have_the_right_expectation(
    game, traverser, count, shards, repeats, batch, tolerance, monkeypatch
):
    monkeypatch.setattr(_rules, "_BATCH", batch)
    monkeypatch.setattr(_traversal, "_WAITING_BYTES", batch * 100)
    rules = Rules(game)
    play = arbitrary(rules)
    value, kept = traverse(rules, traverser, play, count, repeats, shards=shards)
    expected_value, *expected = expected_samples(
        rules.game, traverser, lambda state: play(0, rules.inputs([state], state.current_player()))[0]
    )
    assert value == pytest.approx(expected_value, abs=2 * tolerance)
    assert set(kept) == {traverser, rules.players}
    for memory, samples in zip((traverser, rules.players), expected, strict=True):
        assert kept[memory].keys() == samples.keys()
        assert_allclose(
            [np.hstack(kept[memory][key]) for key in samples],
            [np.hstack(entry) for entry in samples.values()],
            atol=tolerance,
        )


def test_a_nodes_value_is_the_mean_under_its_strategy_and_not_the_maximum():
    value, kept = traverse(Rules(Choice([4, 0])), 0, lambda *_: np.array([[0.25, 0.75]]), 5)
    assert value == 1
    assert np.hstack(kept[0][0, (0,)]).tolist() == [1, 3, -1]


def test_regrets_come_from_the_traversers_turns_and_strategies_from_the_others():
    rules = Rules("kuhn_poker")
    _, kept = traverse(rules, 1, arbitrary(rules), 100)
    assert {memory: {player for player, _ in rows} for memory, rows in kept.items()} == {1: {1}, 2: {0}}


def test_the_network_is_called_once_for_a_batch_of_turns():
    rules, sizes = Rules("leduc_poker"), []
    play = arbitrary(rules)
    traverse(rules, 0, lambda player, inputs: sizes.append(len(inputs)) or play(player, inputs), 1000)
    assert len(sizes) < 60
    assert sum(sizes) > 2000


def test_shards_visit_few_nodes_twice():
    def turns(shards):
        rules, sizes = Rules("leduc_poker"), []
        play = arbitrary(rules)
        traverse(
            rules, 0, lambda *turn: sizes.append(len(turn[1])) or play(*turn), 7000 // shards, shards=shards
        )
        return sum(sizes)

    assert turns(7) < 1.2 * turns(1)


def test_the_states_alive_follow_the_depth_and_not_the_tree(monkeypatch):
    monkeypatch.setattr(_rules, "_BATCH", 16)
    game = bluff(
        is_terminal=lambda s: len(s.moves) == 11, current_player=lambda s: 0, returns=lambda s: [0, 0]
    )
    rules, alive, kind = Rules(game), [], type(game.new_initial_state())
    gc.freeze()  # leaves few objects to look through
    try:
        count = lambda: alive.append(sum(type(thing) is kind for thing in gc.get_objects()))  # noqa: E731
        traverse(rules, 0, arbitrary(rules), 2, pause=count)
    finally:
        gc.unfreeze()
    assert 16 < max(alive) <= 11 * 16  # of 4,095


@pytest.mark.usefixtures("no_plots")
def test_a_run_interrupted_again_and_again_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    """Traversals come in shards that store rows many times on their way, and the reservoirs overflow."""
    monkeypatch.setattr(_rules, "_BATCH", 1)
    monkeypatch.setattr(_traversal, "_WAITING_BYTES", 100)
    settings = quick(memory_mb=0.003, evaluations=3)
    for stops in range(99):
        try:
            with ctrl_c_at_poll(5 + 9 * stops):  # later each time, so that a repeated phase gets further
                solution = solve("kuhn_poker", settings, out=tmp_path, resume=stops > 0)
            break
        except Interrupted as interrupt:
            saved = AveragePolicy.load(tmp_path, "kuhn_poker")
            assert_equal(weights_of(saved), weights_of(interrupt.result.policy))
    assert stops > 8
    assert_equal(outcome(solution), outcome(solve("kuhn_poker", settings)))


def test_a_game_may_be_deeper_than_pythons_stack():
    game = bluff(
        is_terminal=lambda s: len(s.moves) == 1000, current_player=lambda s: 1, returns=lambda s: [3, -3]
    )
    assert traverse(Rules(game), 0, lambda _, inputs: np.full((len(inputs), 2), 0.5), 1)[0] == 3


def test_traversals_share_no_node_where_chance_is_hidden():
    rules, sizes = Rules(pyspiel.load_game("bridge_uncontested_bidding")), []

    def look(_, inputs):
        sizes.append(len(np.unique(inputs, axis=0)))
        raise InterruptedError

    with pytest.raises(InterruptedError):
        traverse(rules, 0, look, 5)
    assert sizes == [5]


@given(
    odds=arrays(float, (3, 4), elements=st.sampled_from([0, 1e-9, 0.1, 1, 3])).filter(
        lambda x: x.any(1).all()
    ),
    counts=arrays(int, 3, elements=st.integers(1, 1 << 40)),
    seed=st.integers(0, 100),
)
def test_shares_are_their_expectations_rounded(odds, counts, seed):
    probabilities = odds / odds.sum(1, keepdims=True)
    edges = share_out(counts, np.tile([0.0, 1.0], (3, 1)), probabilities, np.random.default_rng(seed))
    shares = np.zeros(odds.shape, int)
    shares[edges.nodes, edges.actions] = edges.counts
    assert shares.sum(1).tolist() == counts.tolist()
    assert np.abs(shares - counts[:, None] * probabilities).max() < 1.001
    assert not shares[odds == 0].any()


def test_without_a_positive_regret_the_largest_is_played():
    regrets = np.array([[3, 1, -2, 9], [-3, -1, -2, 9], [0, 0, -1, 0]], np.float32)
    expected = [[0.75, 0.25, 0, 0], [0, 1, 0, 0], [0.5, 0.5, 0, 0]]
    assert strategy(regrets, np.tile([True, True, True, False], (3, 1))).tolist() == expected


def test_large_features_are_compressed_and_stay_apart():
    rules = Rules(bluff(information_state_tensor=lambda s, _: [s.moves[0], -s.moves[0]]))
    kind = type(rules.start())
    inputs = rules.inputs([kind((x,)) for x in (0.5, 1, 20_000)], 1)
    assert_allclose(inputs[:, 0], [0.5, 1, 10.903487])
    assert_allclose(inputs[:, 1], -inputs[:, 0])
    assert inputs[0, 2:].tolist() == [0, 1, 1, 1]
