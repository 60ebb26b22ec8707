"""The rules that the state machines of the replay and sequence buffers share."""

import pickle
import tempfile
import warnings
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule
from numpy.testing import assert_equal


class AgainstList(RuleBasedStateMachine):
    """A subclass has a `buffer`, and a `model` with a `capacity` and a list of `steps`."""

    least_capacity = 1

    def can_sample(self):
        return len(self.buffer) > 0

    def load(self, path, capacity):
        return type(self.buffer).load(path, capacity=capacity)

    @rule(spare=st.none() | st.integers(0, 20))
    def save_and_load(self, spare):
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*rows were left out")
            self.buffer.save(Path(folder, "buffer.npz"))
            loaded = self.load(
                Path(folder, "buffer.npz"), None if spare is None else self.least_capacity + spare
            )
        if spare is None and self.can_sample():
            assert_equal(loaded.sample(9), self.buffer.sample(9))
        self.buffer, self.model.capacity = loaded, loaded.capacity
        self.model.steps = self.model.steps[-loaded.capacity :]

    @rule()
    def pickle(self):
        self.buffer = pickle.loads(pickle.dumps(self.buffer))
