"""Ten million adds and samples on each kind of buffer, with other calls and refused ones among them."""

import gc
import sys

import numpy as np
import pytest

import fastrl
from tests.soak.usage import usage

ROUNDS, STEPS, BATCH = 1000, 9000, 1000  # with the samples, ten million calls
SLACK_KB = 1024  # a tenth of a byte for each call
VECTOR, NUMBER = ((2,), "float32"), ((), "int64")
OBS, WIDE, ONE = np.ones(2, np.float32), np.ones(2), np.ones(1, np.float32)
FLAG, BAD = np.zeros(1, bool), np.full(3, np.nan)
ROW = OBS[None]

# A buffer, and the arguments of its `add`.
BUFFERS = {
    "ring": (lambda: fastrl.RingBuffer(STEPS, {"a": VECTOR, "b": VECTOR}), (OBS, WIDE)),
    "reservoir": (lambda: fastrl.RingBuffer(100, {"a": VECTOR}, eviction="reservoir"), ([0.5, 1.5],)),
    "cfr": (lambda: fastrl.CFRBuffer(STEPS, 2, 2), (OBS,) * 4),
    "replay": (lambda: fastrl.ReplayBuffer(STEPS, VECTOR, NUMBER), (OBS, 1000, 0.5, OBS, False, False)),
    "prioritized stacks": (
        lambda: fastrl.PrioritizedReplayBuffer(STEPS, VECTOR, NUMBER, num_envs=1, n_step=3, frame_stack=2),
        (ROW, np.ones(1, int), ONE, -ROW, FLAG, FLAG),
    ),
    "vector rollout": (
        lambda: fastrl.VectorRolloutBuffer(STEPS, 1, VECTOR, NUMBER),
        (ROW, np.ones(1, int), ONE, FLAG, FLAG, ONE, ONE),
    ),
    "rollout": (lambda: fastrl.RolloutBuffer(2, 1, STEPS, 1, 1, "cpu"), (OBS, 0.5, 0.5, 0.5, False, 0.5)),
}


def one_round(buffer, step):
    for index in range(len(step)):
        for wrong in (BAD, "text"):
            with pytest.raises((TypeError, ValueError)):
                buffer.add(*step[:index], wrong, *step[index + 1 :])
    for _ in range(STEPS):
        buffer.add(*step)
    buffer.load_state_dict(buffer.state_dict())
    with pytest.raises(ValueError, match="state"):
        buffer.load_state_dict({})
    if hasattr(buffer, "sample"):
        for _ in range(BATCH // 2):
            batch = buffer.sample(2, out=buffer.sample(2))
            if hasattr(batch, "keys"):
                buffer.update_priorities(batch.keys, WIDE)
        for size in (-1, 3, 10**15):
            with pytest.raises((MemoryError, ValueError)):
                buffer.sample(size, out=batch)
    else:
        vector = hasattr(buffer, "finish")
        (buffer.finish if vector else buffer.compute_returns_and_advantages)(ONE)
        assert len(list((buffer.batches if vector else buffer.get_batches)(STEPS // BATCH))) == BATCH
        buffer.clear()


def held(step):
    """References to the arguments and to what every call touches, and Python's count of its memory blocks."""
    shared = [None, True, False, *map(np.dtype, ("f4", "f8", "i8", "?"))]
    gc.collect()
    return np.array([*map(sys.getrefcount, [*step, BAD, *shared]), sys.getallocatedblocks()])


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("name", BUFFERS)
def test_ten_million_calls_leak_nothing(name):
    make, step = BUFFERS[name]
    buffer = make()
    for _ in range(20):
        one_round(buffer, step)
    before, counts = usage(), held(step)
    for _ in range(ROUNDS):
        one_round(buffer, step)
    afterwards, growth = usage(), held(step) - counts
    print(f"{name}: {afterwards.resident_kb - before.resident_kb:+} kB; references and blocks {growth}")
    assert abs(growth).max() < ROUNDS // 2  # a leak in the rarest of the calls would be one a round
    assert afterwards.resident_kb < before.resident_kb + SLACK_KB
    assert afterwards[1:] == before[1:]
