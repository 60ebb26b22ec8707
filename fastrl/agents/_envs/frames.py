"""Frame stacks for acting, the same as a replay buffer's for learning."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fastrl.agents._nn.arrays import Array

if TYPE_CHECKING:
    from fastrl.agents._envs.view import Envs


class FrameStacks:
    """The last `depth` observations of each environment, oldest first. An episode's first fills its stack."""

    def __init__(self, envs: Envs, depth: int) -> None:
        self._envs = envs
        self._depth = depth
        self._stacks: Array = np.zeros(
            (envs.num_envs, depth, *envs.observations.shape), envs.observations.dtype
        )

    def advance(self) -> Array:
        """What the network is to see now. Call it once before each step."""
        obs = self._envs.obs
        if self._depth == 1:
            return obs
        self._stacks = np.concatenate((self._stacks[:, 1:], obs[:, None]), axis=1)
        starting = self._envs.lengths == 0
        self._stacks[starting] = obs[starting, None]
        return self._stacks
