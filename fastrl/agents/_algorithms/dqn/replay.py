"""DQN's replay buffer, with the options that its settings ask for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.agents._algorithms.dqn.settings import DQNSettings
from fastrl.agents._nn.arrays import Array
from fastrl.buffers.replay import PrioritizedReplayBuffer, ReplayBuffer

if TYPE_CHECKING:
    from fastrl.agents._envs.view import Envs, Transition


class Replay:
    """Takes and gives encoded observations, and stores each leaf in a dtype of its own."""

    def __init__(self, settings: DQNSettings, envs: Envs, rng: np.random.Generator) -> None:
        self._envs = envs
        self._settings = settings
        self._packs = not envs.observations.plain
        rows, actions = envs.buffer_spaces()
        kind: Any = PrioritizedReplayBuffer if settings.prioritized else ReplayBuffer
        self.buffer = kind(
            max(settings.buffer_size, envs.num_envs),
            envs.observations.packed_space() if self._packs else rows,
            actions,
            num_envs=envs.num_envs,
            n_step=settings.n_step,
            gamma=settings.gamma,
            share_observations=settings.share_observations,
            frame_stack=settings.frame_stack,
            extra_fields=envs.mask_field("next_mask"),
            autoreset="SameStep",  # reset steps come marked by `valid`
            seed=rng,
            **({"alpha": settings.alpha} if settings.prioritized else {}),
        )

    def add(self, obs: Any, actions: Array, transition: Transition) -> None:
        next_obs: Any
        rewards, next_obs, next_mask, terminated, truncated, valid = transition
        if self._packs:
            obs, next_obs = map(self._envs.observations.pack, (obs, next_obs))
        if next_mask is None and valid is None:  # keywords would double the cost
            self.buffer.add(obs, actions, rewards, next_obs, terminated, truncated)
        else:
            extras = {} if next_mask is None else {"next_mask": next_mask}
            self.buffer.add(obs, actions, rewards, next_obs, terminated, truncated, valid=valid, **extras)

    def end_episodes(self) -> None:
        """Keep returns and stacks from running on across a reset that no flag announced."""
        envs = self._envs
        zeros, no = np.zeros(envs.num_envs, np.int64), np.zeros(envs.num_envs, bool)
        self.add(envs.obs, zeros, (zeros, envs.obs, envs.mask, no, no, no))

    def sample(self, steps: int) -> Any:
        settings = self._settings
        if settings.prioritized:
            batch = self.buffer.sample(settings.batch_size, beta=settings.beta_at(steps))
        else:
            batch = self.buffer.sample(settings.batch_size, replace=settings.replace)
        if not self._packs:
            return batch
        unpack = self._envs.observations.unpack
        return batch._replace(obs=unpack(batch.obs), next_obs=unpack(batch.next_obs))

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """The buffer is all there is."""
