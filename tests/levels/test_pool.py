import math
import os
import time
from functools import partial

import numpy as np
import pytest

from fastrl import levels
from fastrl.levels import AsycSimltPool, Playability, Playthrough, SimulationPool, example_levels
from fastrl.parallel import WorkerError
from tests.levels.cases import flat, wall

EXAMPLES = example_levels()
MEADOW, CHASM = str(EXAMPLES["meadow"]), str(EXAMPLES["chasm"])


def wait_for(path, level):
    """A simulator that holds its worker until a file appears."""
    while not os.path.exists(path):
        time.sleep(0.005)
    return Playthrough("WIN", np.zeros((0, 2)))


@pytest.fixture(scope="module", params=["process", "thread"])
def pool(request):
    with SimulationPool(2, verbose=False, refs=[MEADOW, CHASM], backend=request.param) as pool:
        yield pool


@pytest.fixture
def gate(tmp_path):
    """`gate.pool(...)` plays no level until `gate.open()`."""

    class Gate:
        open = (tmp_path / "go").touch
        simulator = partial(wait_for, str(tmp_path / "go"))
        pool = partial(SimulationPool, verbose=False, backend="thread", simulator=simulator)

    yield Gate
    Gate.open()


def test_each_command_gives_the_originals_shape(pool):
    future = pool.put("evaluate", (7, MEADOW))
    pool.put("check_playable", (MEADOW, "first"))
    pool.put("check_playable", (EXAMPLES["chasm"], None))
    pool.put("mnd_item", MEADOW)
    assert pool.get(wait=True) == [
        (7, levels.evaluate(MEADOW)),
        (True, "first"),
        (False, None),
        (levels.hamming(MEADOW, CHASM), levels.dtw(MEADOW, CHASM)),
    ]
    assert future.result() == (7, levels.evaluate(MEADOW))
    assert pool.get() == []
    assert (pool.np, pool.nq, pool.histlen, AsycSimltPool) == (2, 2, 5, SimulationPool)


def test_check_playable_wants_footing_in_the_first_column_as_the_original_does(pool):
    pool.put("check_playable", ("-M-\n-XX", 0))
    pool.put("check_playable", ("-M-\nXXX", 1))
    assert pool.get(wait=True) == [(False, 0), (True, 1)]


def test_a_pair_gets_both_of_its_distances(pool):
    pool.put("mpd", [(MEADOW, CHASM), ("XX", "X-")])
    assert pool.get(True) == [([levels.hamming(MEADOW, CHASM), 1], [levels.dtw(MEADOW, CHASM), 1])]


@pytest.mark.parametrize("refs", [["X-"], []])
def test_the_nearest_is_infinite_when_no_reference_differs(refs):
    pool = SimulationPool(1, verbose=False, refs=refs, backend="thread")
    pool.put("mnd_item", "X-")
    assert pool.close() == [(math.inf, math.inf)]


def test_results_come_in_the_order_of_submission(gate):
    pool = gate.pool(2, refs=["--"])
    slow, fast = pool.put("check_playable", (MEADOW, "slow")), pool.put("mnd_item", "X-")
    assert (fast.result(), slow.done()) == ((1, 1), False)
    pool.refresh()
    assert pool.res_buffer == [(1, 1)]
    gate.open()
    assert pool.close() == [(True, "slow"), (1, 1)]


def test_a_bad_level_fails_alone_and_once(pool):
    for task in enumerate([MEADOW, "--\n-", MEADOW]):
        pool.put("evaluate", task)
    with pytest.raises(ValueError, match="level 1, line 2, column 2"):
        pool.get(True)
    assert [tid for tid, _ in pool.get()] == [0, 2]


@pytest.mark.parametrize(
    ("command", "args", "message"),
    [
        ("evaluate", MEADOW, r"must be \(tid, level\)"),
        ("check_playable", (3, MEADOW), "must be a Level or a level's text, got 3"),
        ("mpd", MEADOW, "must be a list of pairs"),
        ("mpd", [[MEADOW]], r"pairs\[0\] must be two levels"),
        ("mnd_item", "--", "levels and refs must have one height"),
    ],
)
def test_bad_arguments_of_a_command_are_explained(pool, command, args, message):
    pool.put(command, args)
    with pytest.raises((TypeError, ValueError), match=message):
        pool.get(True)


def test_an_unknown_command_is_refused_at_once(pool):
    with pytest.raises(ValueError, match="cmd must be one of 'evaluate'"):
        pool.put("close", None)
    assert pool.get(True) == []


def test_the_load_is_reported(gate, capsys):
    pool = gate.pool(1, 2, verbose=True)
    assert (pool.blocking(), pool.get_occupied(), pool.ready) == (False, (0, 0), [True])
    futures = [pool.put("check_playable", (MEADOW, index)) for index in range(3)]
    assert (pool.blocking(), pool.get_occupied(), pool.ready) == (True, (1, 2), [False])
    assert pool.get() == []
    assert capsys.readouterr().out == "Workers: 1/1, Queue: 2/2, Buffer: 0\n"
    assert futures[1].cancel()
    gate.open()
    assert pool.close() == [(True, 0), (True, 2)]


def test_closing_honours_a_time_limit_and_can_be_repeated(gate):
    pool = gate.pool(1)
    pool.put("mpd", [])
    pool.put("evaluate", (0, MEADOW))
    while pool.get_occupied() != (1, 0):
        time.sleep(0.005)
    with pytest.raises(WorkerError, match="closed before"):
        pool.close(timeout=0.05)
    assert (pool.close(), pool.close()) == ([([], [])], [])
    with pytest.raises(RuntimeError, match="closed"):
        pool.put("mpd", [])


@pytest.mark.parametrize(("test", "playable"), [(False, [False, False]), (True, [True, False])])
def test_test_gives_the_player_half_as_much_budget_again(test, playable):
    """Backing out of the shorter dead end takes 30,000 to 36,000 moves, and out of the longer one more."""
    pool = SimulationPool(1, verbose=False, test=test, backend="thread")
    for length in (79, 88):
        pool.put("check_playable", (flat(length + 20, (11, 8, "#" * length), (12, length + 7, "#/#")), None))
    assert [won for won, _ in pool.close()] == playable


def test_a_pool_takes_terms_of_the_users_own():
    with SimulationPool(1, 0, [Playability(4, name="Walls")], False) as pool:
        assert pool.put("evaluate", ("a", flat(48, wall(20, 9)))).result() == ("a", {"Walls": [-4, 0]})
        assert pool.histlen == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"poolsize": 0}, "poolsize must be at least 1"),
        ({"queuesize": -1}, "queuesize must be at least 0"),
        ({"rfunc_name": "best"}, "rfunc_name must be one of"),
        ({"refs": ["-", "Z"]}, r"refs\[1\], line 1, column 1"),
        ({"backend": "mpi"}, "backend must be one of"),
    ],
)
def test_bad_settings_are_refused_by_name(arguments, message):
    with pytest.raises(ValueError, match=message):
        SimulationPool(**{"poolsize": 1} | arguments)


def test_a_misspelt_resource_gets_a_warning():
    with pytest.warns(UserWarning, match="'ref' is ignored"):
        SimulationPool(1, verbose=False, ref=[MEADOW], backend="thread").close()
