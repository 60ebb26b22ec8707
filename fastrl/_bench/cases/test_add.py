"""Every `add`, with each form in which a step arrives. Observations have 17 values and actions 6."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastrl
from fastrl._bench.cases import limits, originals
from fastrl._bench.rows import ADDS, BASELINE, LIMIT, ORIGINAL, Race

CALLS, CAPACITY, ENVS = 256, 100_000, 16
OBS, ACTION = ((17,), "float32"), ((6,), "float32")
WIDTHS = {"state": 55, "mask": 5, "regrets": 5, "strategy": 5}
AS_STORED = "fastrl with float32"


def as_float64(array):
    return array.astype(np.float64 if array.dtype.kind == "f" else array.dtype)[()]


def as_tensor(array):
    import torch

    return torch.tensor(array)


def as_view(array):
    """Every other value of a larger array."""
    return np.stack([array, array], -1)[..., 0][()]


FORMS = {
    "float32": lambda array: array[()],
    "float64": as_float64,
    "tensors": as_tensor,
    "Python numbers": np.ndarray.tolist,
    "strided views": as_view,
}


def in_form(form, step):
    convert = FORMS[form]
    return [
        {key: convert(leaf) for key, leaf in value.items()} if isinstance(value, dict) else convert(value)
        for value in step
    ]


def leaves(step):
    return [leaf for value in step for leaf in (value.values() if isinstance(value, dict) else [value])]


def floats(*shape):
    return np.array(np.random.default_rng(shape).random(shape), np.float32)


def transition(*envs):
    flags = np.zeros(envs, bool)
    return floats(*envs, 17), floats(*envs, 6), floats(*envs), floats(*envs, 17) / 2, flags, flags


def row_of_widths():
    return floats(55), np.ones(5, np.float32), floats(5), floats(5) / 2


@dataclass
class Adder:
    """A buffer's `add`, the first field of the last row that it stored, and how to make room in it."""

    add: Callable[..., Any]
    last: Callable[[], Any]
    clear: Callable[[], Any] = int


def ring():
    buffer = fastrl.RingBuffer(CAPACITY, {name: (width, "float32") for name, width in WIDTHS.items()})
    return Adder(buffer.add, lambda: buffer.sample(1).state[0])


def cpprb_ring():
    fields = {name: {"shape": width} for name, width in WIDTHS.items()}
    buffer = pytest.importorskip("cpprb").ReplayBuffer(CAPACITY, fields)
    return Adder(
        lambda a, b, c, d: buffer.add(state=a, mask=b, regrets=c, strategy=d),
        lambda: buffer.sample(1)["state"][0],
    )


def cfr(kind=None):
    buffer = (kind or fastrl.CFRBuffer)(CAPACITY, 55, 5)
    return Adder(buffer.add, lambda: buffer.sample(1)[0][0])


def replay(kind=None):
    buffer = (kind or fastrl.ReplayBuffer)(CAPACITY, OBS, ACTION)
    return Adder(buffer.add, lambda: buffer.sample(1).obs[0])


def writer():
    buffer = fastrl.ReplayBuffer(CAPACITY, OBS, ACTION, num_envs=ENVS)
    return Adder(buffer.writer(0).add, lambda: buffer.sample(1).obs[0])


def hindsight():
    space = {"observation": OBS, "achieved_goal": (3, "float32"), "desired_goal": (3, "float32")}
    buffer = fastrl.HindsightReplayBuffer(CAPACITY, space, ACTION, lambda achieved, *_: achieved[:, 0])
    return Adder(buffer.add, lambda: buffer.sample(1).obs["observation"][0])


def sequence():
    fields = {"obs": OBS, "action": ACTION, "reward": ((), "float32")}
    buffer = fastrl.SequenceBuffer(CAPACITY, fields, length=64)
    return Adder(buffer.add, lambda: buffer.sample(1).obs[0, 0])


def rollout(kind=None):
    buffer = (kind or fastrl.RolloutBuffer)(17, 6, CALLS, 0.99, 0.95, "cpu")
    return Adder(buffer.add, lambda: buffer.states[CALLS - 1], buffer.clear)


def vector_rollout():
    buffer = fastrl.VectorRolloutBuffer(CALLS, ENVS, OBS, ACTION)

    def last():
        buffer.finish(floats(ENVS))
        return np.unique(next(buffer.batches(CALLS * ENVS)).obs, axis=0)

    return Adder(buffer.add, last, buffer.clear)


def numpy_arrays(step, capacity):
    """An array for each field, and no checks."""
    columns, count = [np.ones((capacity, *value.shape), value.dtype) for value in leaves(step)], 0

    def add(*values):
        nonlocal count
        slot = count % capacity
        for column, value in zip(columns, values):  # noqa: B905
            column[slot] = value
        count += 1

    def add_with_goals(obs, action, reward, next_obs, *flags):
        add(*obs.values(), action, reward, *next_obs.values(), *flags)

    has_goals = isinstance(step[0], dict)
    return Adder(add_with_goals if has_goals else add, lambda: columns[0][(count - 1) % capacity])


@dataclass
class Buffer:
    """How to make ours and the peers', what `add` takes, and the forms that `fastrl bench` shows."""

    ours: Callable[[], Adder]
    step: tuple
    hot: tuple[str, ...] = ()
    peers: dict[str, Callable[[], Adder]] = field(default_factory=dict)
    capacity: int = CAPACITY


OBSERVATION, ACTED, NUMBER, _, FLAG, _ = transition()
OBSERVATIONS, ACTIONS, NUMBERS, _, FLAGS, _ = transition(ENVS)
GOALS = {"observation": OBSERVATION, "achieved_goal": floats(3), "desired_goal": floats(3)}
BUFFERS = {
    "`RingBuffer.add`": Buffer(ring, row_of_widths(), ("float32",), {"cpprb": cpprb_ring}),
    "`CFRBuffer.add`": Buffer(
        cfr,
        row_of_widths(),
        ("Python numbers",),
        {ORIGINAL: lambda: cfr(originals.load("cfr_buffer").CFRBuffer)},
    ),
    "`ReplayBuffer.add`": Buffer(replay, transition(), tuple(FORMS)),
    "`PrioritizedReplayBuffer.add`": Buffer(lambda: replay(fastrl.PrioritizedReplayBuffer), transition()),
    "`ReplayBuffer.writer().add`": Buffer(writer, transition()),
    "`HindsightReplayBuffer.add`": Buffer(hindsight, (GOALS, ACTED, NUMBER, GOALS, FLAG, np.array(True))),
    "`SequenceBuffer.add`": Buffer(sequence, (OBSERVATION, ACTED, NUMBER)),
    "`RolloutBuffer.add`": Buffer(
        rollout,
        (OBSERVATION, ACTED, NUMBER, NUMBER, FLAG, NUMBER),
        ("float64",),
        {ORIGINAL: lambda: rollout(originals.load("rollout_buffer").RolloutBuffer)},
        CALLS,
    ),
    f"`VectorRolloutBuffer.add`, {ENVS} environments": Buffer(
        vector_rollout,
        (np.unique(OBSERVATIONS, axis=0), ACTIONS, NUMBERS, FLAGS, FLAGS, NUMBERS, NUMBERS),
        ("float64",),
        capacity=CALLS,
    ),
}
PEER_TARGETS = {
    "`RingBuffer.add`, from float32": {"cpprb": 100},
    "`RingBuffer.add`, from Python numbers": {"cpprb": 50},
    "`RolloutBuffer.add`, from float64": {ORIGINAL: 3},
}
HEADLINES = {"`RingBuffer.add`, from float32": "Add a row to a buffer"}


def contests():
    for name, buffer in BUFFERS.items():
        for form in FORMS:
            work = f"{name}, from {form}"
            targets = PEER_TARGETS.get(work, {}) | (
                {AS_STORED: 0.5} if form in ("float64", "tensors") else {}
            )
            row = Race(ADDS, work, None, targets, headline=HEADLINES.get(work, ""), limit=limits.EMPTY_CALL)
            for who in ["fastrl", BASELINE, *buffer.peers, LIMIT if form == "float32" else AS_STORED]:
                marks = [pytest.mark.hot_path] * (form in buffer.hot)
                yield pytest.param(row, who, (buffer, form), marks=marks, id=f"{row.id}-{who}")


def repeated(add, step, clear):
    def run():
        clear()
        for _ in repeat(None, CALLS):
            add(*step)

    return run


@pytest.mark.filterwarnings("ignore:To copy construct from a tensor")  # the original CFR buffer does
@pytest.mark.parametrize(("row", "who", "case"), list(contests()))
def test_add(race, sized, row, who, case):
    buffer, form = case
    step = in_form("float32" if who == AS_STORED else form, buffer.step)
    if who == LIMIT:
        from fastrl._core.peaks import do_nothing

        race(row, who, repeated(do_nothing, step, int), items=CALLS)
        return
    if who == BASELINE:
        adder = numpy_arrays(buffer.step, buffer.capacity)
    else:
        adder = buffer.peers.get(who, buffer.ours)()
    add = repeated(adder.add, step, adder.clear)
    if who.startswith("fastrl"):  # so that no timed call touches a page for the first time
        fill = repeated(adder.add, in_form("float32", buffer.step), adder.clear)
        for _ in range(sized(buffer.capacity // CALLS, 0)):
            fill()
    race(row, who, add, items=CALLS)
    assert_array_equal(np.asarray(adder.last()), leaves(buffer.step)[0], strict=True)
