"""Measuring a policy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from fastrl.agents._envs.frames import FrameStacks
from fastrl.agents._nn.policy import Policy

if TYPE_CHECKING:
    from fastrl.agents._envs.view import Envs


def mean_return(
    policy: Policy, envs: Envs, *, episodes: int, max_steps: int, seed: int, stopped: Callable[[], bool]
) -> float:
    """The mean return of `episodes` episodes of at most `max_steps` steps; NaN if `stopped()` came first.

    Each environment has a fixed share of the episodes: taking the first to finish would favour short ones.
    Where they may differ, `episodes` is rounded up so that the shares are equal.
    """
    if not envs.alike:
        episodes += -episodes % envs.num_envs
    returns: list[float] = []
    stacks = FrameStacks(envs, policy.frame_stack)
    while len(returns) < episodes:
        envs.reset(seed + len(returns))
        envs.episodes.clear()
        playing = set(range(min(envs.num_envs, episodes - len(returns))))
        for _ in range(max_steps):
            if stopped():
                return math.nan
            envs.step(policy._greedy(stacks.advance(), envs.mask))
            if envs.episodes:
                for index, total, _length in envs.episodes:
                    if index in playing:
                        playing.remove(index)
                        returns.append(total)
                envs.episodes.clear()
                if not playing:
                    break
        returns += [float(envs.returns[index]) for index in playing]
    return sum(returns) / episodes
