"""Threads that share a buffer. Every value of a row is made from one number, so a torn row shows."""

import copy
import itertools
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from gymnasium import spaces

import fastrl
from fastrl.integrations import sb3

SECONDS = float(os.environ.get("FASTRL_THREAD_SECONDS", 0.2))
WIDTH = 600  # NumPy lets go of the GIL while it converts this many values
WIDE, NUMBER = (WIDTH, "float32"), ((), "int64")
OUT_OF_TURN = re.compile("empty buffer|is full|after the last add|keys must come from|with replace=False")


def wide(*numbers):
    """In turn as the buffer stores it, to be converted, and as a tensor."""
    values = np.array(numbers, np.float32 if numbers[0] % 3 else np.float64)[:, None].repeat(WIDTH, 1)
    return torch.from_numpy(values) if numbers[0] % 3 == 1 else values


def check(*columns):
    table = np.concatenate([np.asarray(c).reshape(len(c), -1) for c in columns if len(c)] or [[[0]]], axis=1)
    assert (table == table[:, :1]).all()


class Ring:
    def __init__(self, **options):
        self.buffer = fastrl.RingBuffer(8, {"a": WIDE, "n": NUMBER, "b": WIDE}, **options)

    def write(self, n):
        self.buffer.add(wide(n)[0], n, wide(n)[0])
        self.buffer.extend(wide(n, n + 1), [n, n + 1], wide(n, n + 1))

    def read(self, buffer):
        check(*buffer.rows())
        check(*buffer.sample(4, out=buffer.sample(4)))
        check(*buffer.sample(2, replace=False))


class CFR:
    def __init__(self):
        self.buffer = fastrl.CFRBuffer(8, WIDTH, WIDTH)

    def write(self, n):
        self.buffer.add(wide(n)[0], [1] * WIDTH, wide(n)[0], wide(n)[0])

    def read(self, buffer):
        for states, _, regrets, strategies in (buffer.sample(4), buffer.rows()):
            check(states, regrets, strategies)


class Replay:
    def __init__(self, kind=fastrl.ReplayBuffer, **options):
        self.one_step = "n_step" not in options
        self.buffer = kind(8, {"x": WIDE}, NUMBER, num_envs=2, gamma=0, **options)

    def write(self, n):
        """Most steps go on from one that some thread has just added."""
        both = [n, n + 7]
        self.buffer.add({"x": wide(*both)}, both, both, {"x": wide(n + 1, n + 8)}, [n % 5 == 0] * 2, [0, 0])

    def read(self, buffer):
        batch = buffer.sample(4)
        obs, next_obs = (each["x"].reshape(4, -1, WIDTH) for each in (batch.obs, batch.next_obs))
        check(obs[:, -1], batch.actions, batch.rewards)
        for frame in range(next_obs.shape[1]):
            check(next_obs[:, frame])
        if self.one_step:
            check(obs[:, -1], next_obs[:, -1] - 1)
            assert (obs[:, 1:] == next_obs[:, :-1]).all()
        if hasattr(batch, "keys"):
            assert ((batch.weights > 0) & (batch.weights <= 1)).all()
            buffer.update_priorities(batch.keys, batch.rewards)


class Sequence:
    def __init__(self):
        fields = {"a": WIDE, "n": NUMBER}
        self.buffer = fastrl.SequenceBuffer(8, fields, length=2, num_envs=2, boundaries="pad", alpha=1)

    def write(self, n):
        self.buffer.add(wide(n, n + 1), [n, n + 1], last=[n % 3 == 0, False])
        self.buffer.writer(n % 2).extend(wide(n, n + 1), [n, n + 1])

    def read(self, buffer):
        batch = buffer.sample(4)
        check(batch.a.reshape(8, -1), batch.n.reshape(8))
        buffer.update(batch.keys, a=batch.a.astype(np.float64), n=batch.n)
        buffer.update_priorities(batch.keys, batch.n[:, 0])


class VectorRollout:
    def __init__(self):
        self.buffer = fastrl.VectorRolloutBuffer(8, 2, WIDE, NUMBER, gamma=0)

    def write(self, n):
        both = [n, n + 1]
        self.buffer.add(wide(*both), both, both, [0, 0], [0, 0], [0, 0], both)

    def read(self, buffer):
        buffer.finish([0, 0], normalize=False)
        for steps in buffer.sequences(1):
            check(steps.obs, steps.actions, steps.rewards, steps.returns)
        for batch in buffer.batches(4):
            check(batch.obs, batch.actions, batch.log_probs, batch.returns, batch.advantages)


class Rollout:
    def __init__(self):
        self.buffer = fastrl.RolloutBuffer(WIDTH, 1, 8, 0, 0, "cpu")

    def write(self, n):
        self.buffer.add(wide(n)[0], n, n, n, False, 0)

    def read(self, buffer):
        buffer.compute_returns_and_advantages(0)
        for *columns, _ in buffer.get_batches(4):
            check(*columns)


USES = {
    "ring": Ring,
    "reservoir": lambda: Ring(eviction="reservoir"),
    "cfr": CFR,
    "replay": Replay,
    "stacks": lambda: Replay(frame_stack=3),
    "prioritized": lambda: Replay(fastrl.PrioritizedReplayBuffer, n_step=3, share_observations=True),
    "sequence": Sequence,
    "vector rollout": VectorRollout,
    "rollout": Rollout,
}


def race(*jobs):
    """Runs each job over and over in a thread of its own, until all have done some work."""
    deadline, done, failed = time.monotonic() + SECONDS, [0] * len(jobs), []

    def repeat(index):
        try:
            while not failed and (time.monotonic() < deadline or min(done) < 3):
                try:
                    jobs[index]()
                    done[index] += 1
                except ValueError as error:
                    if not OUT_OF_TURN.search(str(error)):
                        raise
                time.sleep(0)
        except BaseException:
            failed.append(index)
            raise

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(len(jobs)) as threads:
            for future in [threads.submit(repeat, index) for index in range(len(jobs))]:
                future.result()
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("name", USES)
def test_no_thread_sees_a_torn_row(name, tmp_path):
    use, numbers = USES[name](), itertools.count()
    buffer = use.buffer

    def write():
        use.write(next(numbers) % 10**6)

    def save():
        buffer.save(tmp_path / "buffer.npz")
        if len(saved := type(buffer).load(tmp_path / "buffer.npz")) > 1:
            use.read(saved)

    def replace():
        buffer.load_state_dict(buffer.state_dict())
        buffer.clear()

    race(write, write, lambda: use.read(buffer), lambda: use.read(copy.copy(buffer)), save, replace)


def test_no_thread_sees_a_torn_row_of_sb3s_shared_observations():
    box, numbers = spaces.Box(0, np.inf, (WIDTH,)), itertools.count()
    buffer = sb3.ReplayBuffer(4, box, spaces.Discrete(10**6), "cpu", optimize_memory_usage=True)

    def write():
        n = next(numbers) % 10**6
        buffer.add(wide(n), wide(n + 1), [n], [n], [False], [{}])

    def read():
        batch = buffer.sample(4)
        check(batch.observations, batch.next_observations - 1, batch.actions, batch.rewards)

    race(write, write, read, read)
