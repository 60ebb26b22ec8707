"""The replay buffer of a run, with the options that its settings ask for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl._core.algorithms.replay import ReplayMemory
from fastrl._core.checks import as_real
from fastrl.agents._algorithms.memory import BufferMemory
from fastrl.agents._algorithms.off_policy.settings import OffPolicySettings
from fastrl.agents._run.checkpoint import State
from fastrl.buffers.replay import PrioritizedReplayBuffer, ReplayBuffer

if TYPE_CHECKING:
    from fastrl.agents._envs.view import Envs


class Replay(BufferMemory, ReplayMemory):
    """Takes and gives encoded observations, and stores each leaf in a dtype of its own."""

    def __init__(self, settings: OffPolicySettings, envs: Envs, rng: np.random.Generator) -> None:
        encoder = None if envs.encoder.plain else envs.encoder
        envs.stack_frames(settings.frame_stack)
        super().__init__(envs, settings.batch_size, replace=settings.replace, encoder=encoder)
        rows, actions = envs.buffer_spaces()
        kind: Any = PrioritizedReplayBuffer if settings.prioritized else ReplayBuffer
        self.buffer = kind(
            max(settings.buffer_size, envs.num_envs),
            rows if encoder is None else encoder.packed_space(),
            actions,
            num_envs=envs.num_envs,
            n_step=settings.n_step,
            gamma=settings.gamma,
            share_observations=settings.share_observations,
            frame_stack=settings.frame_stack,
            extra_fields=envs.mask_field("next_mask"),
            autoreset="SameStep",  # reset steps never reach it
            seed=rng,
            **({"alpha": settings.alpha} if settings.prioritized else {}),
        )

    def _bind(self, buffer: Any) -> None:
        self.bind(buffer._step_writer, buffer._row_sampler)

    def state(self) -> State:
        return super().state() | {"beta": self.beta}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.beta = as_real("beta", state["beta"], 0, 1)
