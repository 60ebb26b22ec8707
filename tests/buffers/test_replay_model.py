"""Every combination of the replay options, against a plain list of steps."""

import itertools
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from fastrl import PrioritizedReplayBuffer, ReplayBuffer
from tests.oracles.replay import Replay

EVENTS = st.sampled_from(["step"] * 5 + ["terminate", "truncate", "reset", "jump"])


class ReplayAgainstList(RuleBasedStateMachine):
    @initialize(
        capacity=st.integers(1, 20),
        num_envs=st.sampled_from([None, 1, 2, 3]),
        n_step=st.integers(1, 4),
        frame_stack=st.sampled_from([1, 1, 2, 4]),
        share_observations=st.booleans(),
        as_dict=st.booleans(),
        pixels=st.sampled_from([3, 2101]),  # long frames are copied by a loop of their own
        prioritized=st.booleans(),
    )
    def build(self, capacity, as_dict, pixels, prioritized, **options):
        space = {"number": ((), "int64"), "image": ((pixels,), "uint8")} if as_dict else ((), "int64")
        extras = {"tag": ((), "int32"), "next_tag": ((), "int16")}
        options |= {"gamma": 0.5, "extra_fields": extras, "seed": 0}
        if prioritized:
            self.buffer = PrioritizedReplayBuffer(capacity, space, ((), "int64"), alpha=1, eps=0, **options)
        else:
            self.buffer = ReplayBuffer(capacity, space, ((), "int64"), **options)
        self.as_dict, self.prioritized, self.num_envs = as_dict, prioritized, options["num_envs"]
        self.pixels = np.arange(pixels)
        self.counter = itertools.count()
        self.current = [next(self.counter) for _ in range(self.num_envs or 1)]
        self.model = Replay(capacity, len(self.current), options["n_step"], 0.5, options["frame_stack"])
        self.priorities, self.largest, self.keys = {}, 1, {}

    def observation(self, numbers):
        image = np.add.outer(numbers, self.pixels) % 251
        return {"number": numbers, "image": image} if self.as_dict else numbers

    @rule(rounds=st.lists(st.tuples(EVENTS, EVENTS, EVENTS), min_size=1, max_size=8))
    def add(self, rounds):
        for events in rounds:
            rows = []
            for env, obs in enumerate(self.current):
                event, following = events[env], next(self.counter)
                step = (obs, obs % 7, following, event == "terminate", event == "truncate")
                rows.append((*step, event != "reset"))
                self.model.reset(env) if event == "reset" else self.model.add(env, *step)
                if event == "jump":  # the next obs is another, and no flag says so
                    self.model.reset(env)
                self.priorities[obs] = self.largest
                self.current[env] = following if event == "step" else next(self.counter)
            obs, reward, following, *ends, valid = np.array(rows if self.num_envs else rows[0]).T
            named = {"valid": valid, "tag": -obs, "next_tag": following}
            self.buffer.add(self.observation(obs), obs, reward, self.observation(following), *ends, **named)

    @rule(capacity=st.none() | st.integers(1, 20))
    def save_and_load(self, capacity):
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*rows were left out")
            self.buffer.save(Path(folder, "buffer.npz"))
            loaded = type(self.buffer).load(Path(folder, "buffer.npz"), capacity=capacity)
        if capacity is None and len(loaded):
            assert loaded.sample(9).actions.tolist() == self.buffer.sample(9).actions.tolist()
        self.buffer, self.model.capacity = loaded, loaded.capacity
        self.model.steps = self.model.steps[-loaded.capacity :]

    @rule()
    def pickle(self):
        self.buffer = pickle.loads(pickle.dumps(self.buffer))

    @precondition(lambda self: len(self.model.steps) == self.model.capacity)
    @rule()
    def clear(self):
        self.buffer.clear()
        self.model.steps, self.largest = [], 1
        for env in range(len(self.current)):
            self.model.reset(env)

    @precondition(lambda self: self.keys)
    @rule(data=st.data(), priority=st.sampled_from([0.5, 1, 2, 4]))
    def update_a_priority_however_late(self, data, priority):
        obs = data.draw(st.sampled_from(sorted(self.keys)))
        stored = any(step.obs == obs for step in self.model.steps)
        assert self.buffer.update_priorities([self.keys[obs]], [priority]) == stored
        if stored:
            self.priorities[obs], self.largest = priority, max(self.largest, priority)

    def numbers(self, observations):
        if self.as_dict:
            assert (observations["image"] == self.observation(observations["number"])["image"]).all()
            observations = observations["number"]
        return observations.reshape(-1, self.model.depth).tolist()

    @invariant()
    def shows_exactly_the_transitions_of_the_list(self):
        size = len(self.model.steps)
        assert len(self.buffer) == size
        if not size:
            return
        # Stratified draws this close together cannot miss a row.
        batch = (
            self.buffer.sample(20 * size, beta=1)
            if self.prioritized
            else self.buffer.sample(size, replace=False)
        )
        numbers = batch.actions.tolist()
        assert (batch.tag == -batch.actions).all()
        stacks, next_stacks = self.numbers(batch.obs), self.numbers(batch.next_obs)
        assert batch.next_tag.tolist() == [stack[-1] for stack in next_stacks]
        actual = list(zip(stacks, batch.rewards, next_stacks, batch.terminated, batch.discounts, strict=True))
        expected = {step.obs: self.model.transition(step) for step in self.model.steps}
        assert set(numbers) == set(expected)
        assert actual == [expected[number] for number in numbers]
        if self.prioritized:
            priorities = np.array([self.priorities[number] for number in numbers])
            assert (batch.weights == priorities.min() / priorities).all()
            for number, key in zip(numbers, batch.keys, strict=True):
                assert self.keys.setdefault(number, key) == key


TestReplayAgainstList = ReplayAgainstList.TestCase
TestReplayAgainstList.settings = settings(max_examples=80, stateful_step_count=25)
