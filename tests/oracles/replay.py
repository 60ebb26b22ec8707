"""Replay as a plain list of steps, from which each transition is worked out when asked for."""

from dataclasses import dataclass


@dataclass
class Step:
    obs: int
    reward: float
    next_obs: int
    terminated: bool
    episode: list
    position: int
    stacks: tuple | None  # obs and next_obs, where they came as whole stacks


class Replay:
    def __init__(self, capacity, envs, n_step, gamma, depth):
        self.capacity, self.n_step, self.gamma, self.depth = capacity, n_step, gamma, depth
        self.steps, self.episodes = [], [[] for _ in range(envs)]

    def add(self, env, obs, reward, next_obs, terminated, truncated, stacks=None):
        episode = self.episodes[env]
        episode.append(Step(obs, reward, next_obs, terminated, episode, len(episode), stacks))
        self.steps = [*self.steps, episode[-1]][-self.capacity :]
        if terminated or truncated:
            self.reset(env)

    def reset(self, env):
        self.episodes[env] = []

    def goals(self, step, strategy):
        """Those that hindsight may give the step."""
        stored = [other for other in self.steps if other.episode is step.episode]
        later = [other for other in stored if other.position >= step.position]
        return {
            other.next_obs for other in {"future": later, "final": later[-1:], "episode": stored}[strategy]
        }

    def transition(self, step):
        """(stack, return, next stack, terminated, discount)"""
        span = step.episode[step.position : step.position + self.n_step]
        frames = [step.episode[0].obs] * self.depth + [later.next_obs for later in step.episode]
        return (
            step.stacks[0] if step.stacks else frames[step.position :][: self.depth],
            sum(self.gamma**k * later.reward for k, later in enumerate(span)),
            span[-1].stacks[1] if step.stacks else frames[step.position + len(span) :][: self.depth],
            span[-1].terminated,
            self.gamma ** len(span),
        )
