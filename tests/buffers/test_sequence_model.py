"""Every combination of the sequence options, against a plain list of steps."""

import itertools

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule

from fastrl import SequenceBuffer
from tests.buffers.machines import AgainstList
from tests.oracles.sequences import Sequences

LAST = st.sampled_from([False] * 4 + [True])
PRIORITIES = st.sampled_from([0.5, 1, 2, 4])


class SequencesAgainstList(AgainstList):
    @initialize(
        spare=st.integers(0, 20),
        length=st.integers(1, 5),
        num_envs=st.sampled_from([None, 1, 2, 3]),
        boundaries=st.sampled_from(["inside", "pad", "cross"]),
        alpha=st.sampled_from([None, 1]),
        pixels=st.sampled_from([3, 3, 2101]),  # long rows are copied by a loop of their own
    )
    def build(self, spare, pixels, **options):
        fields = {"number": ((), "int64"), "image": (pixels, "uint8"), "state": ((), "float32")}
        self.buffer = self.make(options["length"] + spare, fields, **options, eps=0, seed=0)
        self.model = Sequences(self.buffer.capacity, options["length"], options["boundaries"])
        self.num_envs, self.prioritized = options["num_envs"], options["alpha"] is not None
        self.least_capacity = options["length"]
        self.pixels, self.counter = np.arange(pixels), itertools.count(1)
        self.priorities, self.given, self.largest, self.keys = {}, {}, 1, {}

    def make(self, *arguments, **options):
        return SequenceBuffer(*arguments, **options)

    def can_sample(self):
        return self.buffer.num_windows > 0

    def values(self, numbers):
        return numbers, np.add.outer(numbers, self.pixels) % 251, np.zeros(np.shape(numbers))

    def record(self, env, last, priority=None):
        number = next(self.counter)
        self.model.add(env, number, last)
        self.given[number] = priority
        for start in self.model.windows().keys() - self.priorities.keys():
            self.priorities[start] = self.given[start] or self.largest
            self.largest = max(self.largest, self.priorities[start])
        return number

    @rule(rounds=st.lists(st.tuples(LAST, LAST, LAST), min_size=1, max_size=9), at_once=st.booleans())
    def add_to_all(self, rounds, at_once):
        last = np.array(rounds)[:, : self.num_envs or 1]
        numbers = np.array([[self.record(env, flag) for env, flag in enumerate(row)] for row in last])
        if self.num_envs is None:
            numbers, last = numbers[:, 0], last[:, 0]
        if at_once:
            self.buffer.extend(*self.values(numbers), last=last)
        for row, flags in zip(numbers, last, strict=True) if not at_once else ():
            self.buffer.add(*self.values(row), last=flags)

    @rule(
        env=st.integers(0, 2),
        last=st.lists(LAST, max_size=9),
        at_once=st.booleans(),
        priority=st.none() | PRIORITIES,
    )
    def add_to_one(self, env, last, at_once, priority):
        env, priority = env % (self.num_envs or 1), priority if self.prioritized else None
        numbers = np.array([self.record(env, flag, priority) for flag in last], np.int64)
        writer = self.buffer.writer(env)
        if at_once:
            writer.extend(*self.values(numbers), last=last, priorities=priority and [priority] * len(last))
        for number, flag in zip(numbers, last, strict=True) if not at_once else ():
            writer.add(*self.values(number), last=flag, priority=priority)

    @rule(env=st.integers(0, 2))
    def end_episode(self, env):
        self.buffer.writer(env % (self.num_envs or 1)).end_episode()
        self.model.end_episode(env % (self.num_envs or 1))

    @precondition(lambda self: len(self.model.steps) == self.model.capacity)
    @rule()
    def clear(self):
        self.buffer.clear()
        self.model.steps, self.model.open, self.largest = [], {}, 1

    @precondition(lambda self: self.keys)
    @rule(data=st.data(), state=st.integers(1, 9))
    def update_a_state_however_late(self, data, state):
        number = data.draw(st.sampled_from(sorted(self.keys)))
        stored = [step for step in self.model.steps if step.number == number]
        assert self.buffer.update([self.keys[number], -1], state=[state, 0]) == len(stored)
        for step in stored:
            step.state = state

    @precondition(lambda self: self.keys and self.prioritized)
    @rule(data=st.data(), priority=PRIORITIES)
    def update_a_priority_however_late(self, data, priority):
        number = data.draw(st.sampled_from(sorted(self.keys)))
        starts = number in self.model.windows()
        assert self.buffer.update_priorities([self.keys[number]], [priority]) == starts
        if starts:
            self.priorities[number], self.largest = priority, max(self.largest, priority)

    @invariant()
    def shows_exactly_the_windows_of_the_list(self):
        windows = self.model.windows()
        assert (len(self.buffer), self.buffer.num_windows) == (len(self.model.steps), len(windows))
        if not windows:
            with pytest.raises(ValueError, match="Cannot sample"):
                self.buffer.sample(1)
            return
        batch = self.buffer.sample(25 * len(windows), beta=1)
        starts, some, which = np.unique(batch.number[:, 0], return_index=True, return_inverse=True)
        assert starts.tolist() == sorted(windows)
        assert all(np.array_equal(array, array[some][which]) for array in batch)
        for row, start in zip(some, starts, strict=True):
            expected = [(step.number, step.state, step.first, True) for step in windows[start]]
            expected += [(0, 0, False, False)] * (self.model.length - len(expected))
            columns = batch.number, batch.state, batch.first, batch.valid
            assert list(zip(*[column[row] for column in columns], strict=True)) == expected
            assert (batch.image[row] == self.values(batch.number[row])[1] * batch.valid[row, :, None]).all()
            for number, key in zip(batch.number[row], batch.keys[row], strict=True):
                assert key == (self.keys.setdefault(number, key) if number else -1)
        assert len(set(self.keys.values())) == len(self.keys)
        if self.prioritized:
            priorities = np.array([self.priorities[start] for start in starts])
            assert (batch.weights[some] == priorities.min() / priorities).all()


TestSequencesAgainstList = SequencesAgainstList.TestCase
TestSequencesAgainstList.settings = settings(max_examples=80, stateful_step_count=20)
