"""Every combination of the replay options, against a plain list of steps."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule
from numpy.testing import assert_equal

from fastrl import HindsightReplayBuffer, PrioritizedReplayBuffer, ReplayBuffer
from tests.buffers.machines import AgainstList
from tests.oracles.replay import Replay

FLAGGED = ["step"] * 5 + ["terminate", "truncate"]
EVENTS = st.sampled_from([*FLAGGED, "reset", "jump"])
ROUNDS = st.lists(st.tuples(EVENTS, EVENTS, EVENTS), min_size=1, max_size=14)
ACTORS = st.none() | st.integers(0, 2)  # the buffer itself, or a writer
PRIORITIES = st.sampled_from([0.5, 1, 2, 4])
NUMBER = ((), "int64")
SHARED_OPTIONS = {
    "capacity": st.integers(1, 20),
    "num_envs": st.sampled_from([None, 1, 2, 3]),
    "share_observations": st.booleans(),
    "reward_shape": st.sampled_from([(), (), (1,), (2, 3)]),
    "nested_actions": st.booleans(),
}


class Played(NamedTuple):
    obs: list
    next_obs: list
    terminated: bool
    truncated: bool
    valid: bool


def entry(arrays, index):
    """Of each array in nested dicts, lists and tuples."""
    if isinstance(arrays, dict):
        return {key: entry(part, index) for key, part in arrays.items()}
    if isinstance(arrays, list | tuple):
        return tuple(entry(part, index) for part in arrays)
    return arrays[index]


class ReplayAgainstList(AgainstList):
    """An observation is a number that no other has, and a step's action is that of its obs."""

    keeps_terminal_steps = True

    @initialize(
        **SHARED_OPTIONS,
        n_step=st.sampled_from([1, 1, 2, 3, 4]),
        frame_stack=st.sampled_from([1, 1, 1, 2, 4]),
        stacked=st.booleans(),
        zero_padding=st.booleans(),
        as_dict=st.booleans(),
        pixels=st.sampled_from([3, 2101]),  # long frames are copied by a loop of their own
        prioritized=st.booleans(),
    )
    def build(self, **options):
        self.set_up(**options)

    def set_up(self, capacity, as_dict, nested_actions, pixels, prioritized, zero_padding, **options):
        self.as_dict, self.nested_actions, self.prioritized = as_dict, nested_actions, prioritized
        self.num_envs, self.stacked, self.zero_padding = options["num_envs"], options["stacked"], zero_padding
        self.pixels = np.arange(pixels)
        self.scales = 2 ** np.arange(np.prod(options["reward_shape"], dtype=int))
        self.scales = self.scales.reshape(options["reward_shape"])
        stack = (options["frame_stack"],) * self.stacked
        space = {"number": (stack, "int64"), "image": ((*stack, pixels), "uint8")}
        actions = {"id": NUMBER, "more": spaces.Tuple([spaces.Discrete(3)])} if nested_actions else NUMBER
        extras = {"tag": ((), "int32"), "next_tag": ((), "int16")}
        options |= {"gamma": 0.5, "extra_fields": extras, "seed": 0}
        self.buffer = self.make(capacity, space if as_dict else space["number"], actions, options)
        self.model = Replay(capacity, self.num_envs or 1, options["n_step"], 0.5, options["frame_stack"])
        self.counter = itertools.count(1)
        self.current = [self.first_stack() for _ in range(self.num_envs or 1)]
        self.priorities, self.largest, self.keys = {}, 1, {}

    def make(self, capacity, space, actions, options):
        if self.prioritized:
            return PrioritizedReplayBuffer(capacity, space, actions, alpha=1, eps=0, **options)
        return ReplayBuffer(capacity, space, actions, **options)

    def first_stack(self):
        number = next(self.counter)
        return [0 if self.zero_padding else number] * (self.model.depth - 1) + [number]

    def observation(self, numbers):
        image = np.add.outer(numbers, self.pixels) % 251
        return {"number": numbers, "image": image} if self.as_dict else numbers

    def shown(self, stacks):
        stacks = np.array(stacks)
        return self.observation(stacks if self.stacked else stacks[..., -1])

    def action(self, numbers):
        return {"id": numbers, "more": (numbers % 3,)} if self.nested_actions else numbers

    def play(self, env, event):
        obs = self.current[env]
        next_obs = [*obs[1:], next(self.counter)]
        self.current[env] = next_obs if event == "step" else self.first_stack()
        if event == "terminate" and obs[-1] % 2:  # as when a loop passes on what follows the reset
            next_obs = self.first_stack()
        return Played(obs, next_obs, event == "terminate", event == "truncate", event != "reset")

    def record(self, env, step, priority):
        if not step.valid:
            return self.model.reset(env)
        number, stacks = step.obs[-1], step[:2] if self.stacked else None
        self.model.add(env, number, number % 7, step.next_obs[-1], step.terminated, step.truncated, stacks)
        self.priorities[number] = priority or self.largest
        self.largest = max(self.largest, self.priorities[number])
        if self.current[env] != step.next_obs:  # the next obs is another, whether or not a flag says so
            self.model.reset(env)
        return None

    def arguments(self, steps, actor):
        """Of `extend`, from a list of each environment's step for each time."""
        axis = slice(None) if actor is None and self.num_envs else 0
        obs, next_obs, terminated, truncated, valid = (
            np.array([[step[field] for step in row] for row in steps])[:, axis] for field in range(5)
        )
        numbers = obs[..., -1]
        rewards = np.multiply.outer(numbers % 7, self.scales)
        values = [self.shown(obs), self.action(numbers), rewards, self.shown(next_obs), terminated, truncated]
        return values, {"valid": valid, "tag": -numbers, "next_tag": next_obs[..., -1]}

    def target(self, actor):
        if actor is None:
            return self.buffer, range(len(self.current))
        env = actor % len(self.current)
        return self.buffer.writer(env), [env]

    @rule(rounds=ROUNDS, actor=ACTORS, at_once=st.booleans(), priority=st.none() | PRIORITIES)
    def add(self, rounds, actor, at_once, priority):
        (target, envs), steps = self.target(actor), []
        priority = priority if self.prioritized else None
        for events in rounds:
            steps.append([])
            for env in envs:
                steps[-1].append(self.play(env, events[env]))
                self.record(env, steps[-1][-1], priority)
        values, named = self.arguments(steps, actor)
        if priority:
            named["priorities" if at_once else "priority"] = np.full(named["valid"].shape, priority)
        if at_once:
            target.extend(*values, **named)
        for t in range(0 if at_once else len(steps)):
            target.add(*entry(values, t), **entry(named, t))

    @rule(
        rounds=st.lists(st.tuples(*[st.sampled_from(FLAGGED)] * 3), min_size=1, max_size=14),
        actor=ACTORS,
        last_obs=st.booleans(),
    )
    def extend_without_next_obs(self, rounds, actor, last_obs):
        (target, envs), steps = self.target(actor), []
        for t, events in enumerate(rounds, 1):
            steps.append([])
            for env in envs:
                step = self.play(env, events[env])
                known = last_obs if t == len(rounds) else events[env] == "step"
                if not known and step.terminated and self.keeps_terminal_steps:
                    known, step = True, step._replace(next_obs=step.obs)
                self.record(env, step._replace(valid=known), None)
                steps[-1].append(step)
        values, named = self.arguments(steps, actor)
        if last_obs:
            finals = [step._replace(obs=step.next_obs) for step in steps[-1]]
            values[0] = self.arguments([*steps, finals], actor)[0][0]
        values[3] = None
        target.extend(*values, **named)

    @rule(actor=st.integers(0, 2))
    def end_episode(self, actor):
        writer, (env,) = self.target(actor)
        writer.end_episode()
        self.model.reset(env)

    @precondition(lambda self: len(self.model.steps) == self.model.capacity)
    @rule()
    def clear(self):
        self.buffer.clear()
        self.model.steps, self.largest = [], 1
        for env in range(len(self.current)):
            self.model.reset(env)

    @precondition(lambda self: self.keys)
    @rule(data=st.data(), priority=PRIORITIES)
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

    def check_rows(self, batch):
        """Returns the number of each transition."""
        numbers = batch.actions["id"] if self.nested_actions else batch.actions
        assert_equal(batch.actions, self.action(numbers))
        assert (batch.tag == -numbers).all()
        stacks, next_stacks = self.numbers(batch.obs), self.numbers(batch.next_obs)
        assert batch.next_tag.tolist() == [stack[-1] for stack in next_stacks]
        rewards = batch.rewards.reshape(len(numbers), -1)[:, 0]
        assert np.array_equal(batch.rewards, np.multiply.outer(rewards, self.scales))
        actual = list(zip(stacks, rewards, next_stacks, batch.terminated, batch.discounts, strict=True))
        expected = {step.obs: self.model.transition(step) for step in self.model.steps}
        assert actual == [expected[number] for number in numbers]
        if self.prioritized:
            for number, key in zip(numbers.tolist(), batch.keys, strict=True):
                assert self.keys.setdefault(number, key) == key
        return numbers.tolist()

    def check_samples(self, stored):
        if not self.prioritized:
            assert sorted(self.check_rows(self.buffer.sample(len(stored), replace=False))) == sorted(stored)
            return
        batch = self.buffer.sample(20 * len(stored), beta=1)  # stratified draws this close cannot miss a row
        numbers = self.check_rows(batch)
        assert set(numbers) == set(stored)
        priorities = np.array([self.priorities[number] for number in numbers])
        assert (batch.weights == priorities.min() / priorities).all()

    @invariant()
    def shows_exactly_the_transitions_of_the_list(self):
        stored = [step.obs for step in self.model.steps]
        assert len(self.buffer) == len(stored) == len(self.buffer.rows().rewards)
        if stored:
            assert self.check_rows(self.buffer.rows()) == stored
            indices = [-1, len(stored) // 2, 0]
            assert self.check_rows(self.buffer.take(indices)) == [stored[index] for index in indices]
            self.check_samples(stored)


def reached(achieved, desired, info):
    return achieved == desired


def distance(scales, achieved, desired, info):
    assert (info["next_tag"] == achieved).all()
    return np.multiply.outer(desired - achieved, scales)


class HindsightAgainstList(ReplayAgainstList):
    """An observation achieves its number, and desires -1."""

    keeps_terminal_steps = False

    @initialize(
        **SHARED_OPTIONS, strategy=st.sampled_from(["future", "final", "episode"]), terminates=st.booleans()
    )
    def build(self, strategy, terminates, **options):
        self.strategy, self.terminates = strategy, terminates
        plain = dict.fromkeys(["stacked", "zero_padding", "prioritized"], False)
        self.set_up(n_step=1, frame_stack=1, as_dict=True, pixels=3, **plain, **options)

    def functions(self):
        reward = partial(distance, self.scales)
        return {"compute_reward": reward, "compute_terminated": reached if self.terminates else None}

    def make(self, capacity, space, actions, options):
        options = {name: options[name] for name in options.keys() - {"n_step", "frame_stack", "stacked"}}
        space |= {"achieved_goal": NUMBER, "desired_goal": NUMBER}
        options |= {"strategy": self.strategy, "relabel": 0.75, **self.functions()}
        return HindsightReplayBuffer(capacity, space, actions, **options)

    def load(self, path, capacity):
        return HindsightReplayBuffer.load(path, capacity=capacity, **self.functions())

    def observation(self, numbers):
        goals = {"achieved_goal": numbers, "desired_goal": np.full_like(numbers, -1)}
        return super().observation(numbers) | goals

    def check_samples(self, stored):
        batch = self.buffer.sample(2000)
        goals, achieved = batch.obs["desired_goal"], batch.next_obs["achieved_goal"]
        relabelled = goals >= 0
        assert relabelled.sum() == 1500
        assert np.array_equal(goals, batch.next_obs["desired_goal"])
        self.check_rows(type(batch)(*entry(batch, np.flatnonzero(~relabelled)[:40])))
        batch = type(batch)(*entry(batch, relabelled))
        goals, achieved, numbers = goals[relabelled], achieved[relabelled], batch.obs["number"].tolist()
        assert np.array_equal(batch.rewards, np.multiply.outer(goals - achieved, self.scales))
        steps = {step.obs: step for step in self.model.steps}
        kept = [steps[number].terminated for number in numbers]
        assert np.array_equal(batch.terminated, goals == achieved if self.terminates else kept)
        allowed = {(obs, goal) for obs in stored for goal in self.model.goals(steps[obs], self.strategy)}
        drawn = set(zip(numbers, goals.tolist(), strict=True))
        assert drawn == allowed if len(stored) <= 7 else drawn <= allowed


TestReplayAgainstList = ReplayAgainstList.TestCase
TestReplayAgainstList.settings = settings(max_examples=80, stateful_step_count=20)
TestHindsightAgainstList = HindsightAgainstList.TestCase
TestHindsightAgainstList.settings = settings(max_examples=30, stateful_step_count=20)
