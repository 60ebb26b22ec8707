"""Measuring a policy."""

import math
from collections.abc import Callable

import numpy as np

from fastrl.agents._envs import Envs
from fastrl.agents._frames import FrameStacks
from fastrl.agents._policy import Policy

FINAL_EPISODES = 20


def mean_return(
    policy: Policy, envs: Envs, *, episodes: int, max_steps: int, seed: int, stopped: Callable[[], bool]
) -> float:
    """The mean return of `episodes` episodes of at most `max_steps` steps; NaN if `stopped()` came first.

    Each environment has a fixed share of the episodes: taking the first to finish would favour short ones.
    """
    returns: list[float] = []
    stacks = FrameStacks(envs, policy.frame_stack)
    while len(returns) < episodes:
        envs.reset(seed + len(returns))
        envs.episodes.clear()
        playing = set(range(min(envs.count, episodes - len(returns))))
        totals = np.zeros(envs.count)
        for _ in range(max_steps):
            if stopped():
                return math.nan
            totals += envs.step(policy._choose(stacks.advance(), envs.mask))[0]
            for index, total, _length in envs.episodes:
                if index in playing:
                    playing.remove(index)
                    returns.append(total)
            envs.episodes.clear()
            if not playing:
                break
        returns += [float(totals[index]) for index in playing]
    return sum(returns) / episodes
