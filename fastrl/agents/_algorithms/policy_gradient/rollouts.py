"""What PPO and A2C keep of their experience."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl._core.algorithms.rollouts import RolloutMemory
from fastrl._core.checks import as_bool, as_int
from fastrl.agents._algorithms.memory import BufferMemory
from fastrl.agents._algorithms.policy_gradient.settings import PolicyGradientSettings
from fastrl.agents._nn.arrays import Array
from fastrl.agents._run.checkpoint import State
from fastrl.buffers.rollout import VectorRolloutBuffer

if TYPE_CHECKING:
    from fastrl.agents._envs.view import Envs


class Rollouts(BufferMemory, RolloutMemory):
    def __init__(self, settings: PolicyGradientSettings, envs: Envs, rng: np.random.Generator) -> None:
        _, batch_size = settings._schedule()
        super().__init__(envs, batch_size)
        self.buffer = VectorRolloutBuffer(
            settings.rollout_steps,
            envs.num_envs,
            *envs.buffer_spaces(),
            gamma=settings.gamma,
            lam=settings.lam,
            extra_fields=envs.mask_field("mask"),
            autoreset="SameStep",  # reset steps come marked by `valid`
            seed=rng,
        )

    def _bind(self, buffer: Any) -> None:
        self.bind(buffer._ring)

    def finish(self, last_values: Array, *, normalize: bool) -> int:
        """Compute returns and advantages. Returns the number of transitions, which leaves out reset steps."""
        self.filling = False
        count = np.count_nonzero(self.buffer._column("valid"))
        if count:
            self.buffer.finish(last_values, normalize=normalize)
        return int(count)

    def state(self) -> State:
        return super().state() | {"filling": self.filling, "used": self.used}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.filling, self.used = as_bool("filling", state["filling"]), as_int("used", state["used"])
