"""One small, half-used buffer of each kind, the same every time.

The files in stored/ are these as a released format version wrote them. They are never written again: a new
version adds its own.
"""

import numpy as np

import fastrl

OBSERVATIONS = {"image": ((2, 2), "uint8"), "a/b": {"id": ((), "int64")}}


def observation(number):
    return {"image": np.full((2, 2, 2), number), "a/b": {"id": [number, 2**53 + number]}}


def ring(eviction="fifo"):
    buffer = fastrl.RingBuffer(5, {"x": (2, "float32"), "name": ((), "U2")}, eviction=eviction, seed=1)
    for number in range(13):
        buffer.add([number, -number], str(number))
    return buffer


def cfr():
    buffer = fastrl.CFRBuffer(5, 2, 2, seed=1)
    for number in range(7):
        buffer.add([number, 0], [1, 0], [number, -1], [1, 0])
    return buffer


def replay(kind=fastrl.ReplayBuffer, **options):
    buffer = kind(7, OBSERVATIONS, ((), "int64"), num_envs=2, gamma=0.5, seed=1, **options)
    for t in range(6):
        buffer.add(observation(t), [t, -t], [1, t], observation(t + 1), [t == 3, False], [False, t == 4])
    return buffer


def prioritized():
    buffer = replay(fastrl.PrioritizedReplayBuffer, n_step=2, frame_stack=3, alpha=1, eps=0)
    buffer.update_priorities([8, 9], [4, 0.5])
    return buffer


def vector_rollout():
    buffer = fastrl.VectorRolloutBuffer(4, 2, OBSERVATIONS, ((), "int64"), gamma=0.5, lam=0.5, seed=1)
    for t in range(3):
        buffer.add(
            observation(t), [t, -t], [1, t], [t == 1, False], [False] * 2, [t, 1], [0, 0], valid=[t != 2, 1]
        )
    buffer.finish([0, 1], normalize=False)
    return buffer


def rollout():
    buffer = fastrl.RolloutBuffer(2, 1, 4, 0.5, 0.5, "cpu", seed=1)
    for t in range(2):
        buffer.add([t, t], [t], 0, t, t == 1, 0)
    buffer.compute_returns_and_advantages(0)
    return buffer


SAMPLES = {
    "ring": ring,
    "reservoir": lambda: ring("reservoir"),
    "cfr": cfr,
    "replay": replay,
    "prioritized": prioritized,
    "vector_rollout": vector_rollout,
    "rollout": rollout,
}


def draw(buffer):
    """An epoch of a rollout buffer, or a sample of any other."""
    epoch = getattr(buffer, "batches", None) or getattr(buffer, "get_batches", None)
    return list(epoch(3)) if epoch else buffer.sample(5)


def next_batches(buffer):
    """What the buffer hands out next, as text to compare."""
    return repr([draw(buffer) for _ in range(3)])
