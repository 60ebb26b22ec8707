"""Measuring a policy."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from fastrl.agents._nn.policy import Policy

if TYPE_CHECKING:
    from fastrl.agents._envs.view import Envs


def play(
    policy: Policy,
    envs: Envs,
    *,
    episodes: int,
    max_steps: int,
    seed: int,
    stopped: Callable[[], object],
    rng: np.random.Generator | None = None,
) -> Iterator[tuple[int, float, int]]:
    """The number, return and length of each episode as it ends. Episode i starts from `seed + i`.

    Each environment has a fixed share of the episodes: taking the first to finish would favour short ones.
    Where they may differ, `episodes` is rounded up so that the shares are equal.

    Args:
        stopped: Is asked before each step.
        rng: Samples the actions, which are otherwise the policy's best.
    """
    if not envs.alike:
        episodes += -episodes % envs.num_envs
    envs.stack_frames(policy.frame_stack)
    for first in range(0, episodes, envs.num_envs):
        envs.reset(seed + first)
        playing = np.arange(envs.num_envs) < episodes - first
        for length in range(1, max_steps + 1):
            if stopped():
                return
            obs, mask = envs.inputs.copy(), envs.mask if envs.masked else None
            if envs.step(policy._greedy(obs, mask) if rng is None else policy._sample(obs, mask, rng)):
                for index in np.flatnonzero(playing & envs.done).tolist():
                    yield first + index, envs.final_returns.item(index), length
                playing &= ~envs.done
                if not playing.any():
                    break
        for index in np.flatnonzero(playing).tolist():
            yield first + index, envs.returns.item(index), max_steps


def mean_return(
    policy: Policy, envs: Envs, *, episodes: int, max_steps: int, seed: int, stopped: Callable[[], bool]
) -> float:
    """The mean return of the episodes of `play`; NaN if `stopped()` came first."""
    played = play(policy, envs, episodes=episodes, max_steps=max_steps, seed=seed, stopped=stopped)
    returns = [value for _, value, _ in played]
    return math.nan if stopped() else sum(returns) / len(returns)
