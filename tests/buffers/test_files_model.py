"""The state machines of the buffers, on buffers in files that are opened again at any point."""

import itertools
import os
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import rule

from tests.buffers import test_replay_model, test_ring, test_sequence_model

QUICK = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # where closing waits for no disk


class InFiles:
    def __init__(self):
        super().__init__()
        self.root, self.folders = Path(tempfile.mkdtemp(dir=QUICK)), itertools.count()

    def new_folder(self):
        self.folder = self.root / str(next(self.folders))
        return self.folder

    def teardown(self):
        shutil.rmtree(self.root)

    def load(self, path, capacity):
        return type(self.buffer).load(path, capacity=capacity, folder=self.new_folder())

    @rule(how=st.sampled_from(["close", "drop", "copy"]))
    def open_again(self, how):
        kind = type(self.buffer)
        if how == "copy":  # as a writer that was killed between two calls leaves it
            shutil.copytree(self.folder, self.new_folder())
        elif how == "close":
            self.buffer.close()
        del self.buffer
        self.buffer = kind.open(self.folder, seed=0)

    @rule()
    def load_its_own_state(self):
        self.buffer.load_state_dict(self.buffer.state_dict())


class RingInFiles(InFiles, test_ring.RingAgainstDeque):
    def make(self, capacity):
        return super().make(capacity, path=self.new_folder())


class ReplayInFiles(InFiles, test_replay_model.ReplayAgainstList):
    def make(self, capacity, space, actions, options):
        return super().make(capacity, space, actions, options | {"path": self.new_folder()})


class SequencesInFiles(InFiles, test_sequence_model.SequencesAgainstList):
    def make(self, *arguments, **options):
        return super().make(*arguments, **options, path=self.new_folder())


TestRing, TestReplay, TestSequences = RingInFiles.TestCase, ReplayInFiles.TestCase, SequencesInFiles.TestCase
TestRing.settings = TestReplay.settings = TestSequences.settings = settings(
    max_examples=20, stateful_step_count=20
)
