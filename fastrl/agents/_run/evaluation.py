"""Measuring a policy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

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
    envs.stack_frames(policy.frame_stack)
    while len(returns) < episodes:
        envs.reset(seed + len(returns))
        playing = np.arange(envs.num_envs) < episodes - len(returns)
        for _ in range(max_steps):
            if stopped():
                return math.nan
            if envs.step(policy._greedy(envs.inputs.copy(), envs.mask if envs.masked else None)):
                returns += envs.final_returns[playing & envs.done].tolist()
                playing &= ~envs.done
                if not playing.any():
                    break
        returns += envs.returns[playing].tolist()
    return sum(returns) / episodes
