"""A sequence buffer as a list of steps, whose windows are found by looking through all of it."""

from dataclasses import dataclass


@dataclass
class Step:
    number: int
    env: int
    episode: int
    first: bool
    state: float = 0


class Sequences:
    def __init__(self, capacity, length, boundaries):
        self.capacity, self.length, self.boundaries = capacity, length, boundaries
        self.steps, self.open = [], {}

    def add(self, env, number, last):
        first = env not in self.open
        self.steps.append(Step(number, env, self.open.setdefault(env, number), first))
        self.steps = self.steps[-self.capacity :]
        if last:
            self.end_episode(env)

    def end_episode(self, env):
        self.open.pop(env, None)

    def windows(self):
        """The steps of each window, without its padding, by the number of the first."""
        found = {}
        for at, start in enumerate(self.steps):
            steps = [step for step in self.steps[at:] if step.env == start.env]
            if self.boundaries != "cross":
                steps = [step for step in steps if step.episode == start.episode]
            if len(steps) >= self.length or self.boundaries == "pad":
                found[start.number] = steps[: self.length]
        return found
