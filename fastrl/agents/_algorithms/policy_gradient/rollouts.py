"""What PPO and A2C keep of their experience."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fastrl._core.buffers.steps import RewardScale
from fastrl._core.checks import as_int, as_real
from fastrl.agents._algorithms.policy_gradient.settings import PolicyGradientSettings
from fastrl.agents._run.checkpoint import State
from fastrl.buffers.rollout import VectorRolloutBuffer

if TYPE_CHECKING:
    from fastrl.agents._envs.view import Envs


class Rollouts:
    """The rollout buffer, and the scale of the rewards that go into it."""

    def __init__(self, settings: PolicyGradientSettings, envs: Envs, rng: np.random.Generator) -> None:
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
        self.scale = RewardScale(envs.num_envs, settings.gamma)

    def state(self) -> State:
        return {"reward_squares": self.scale.squares, "reward_count": self.scale.count}

    def restore(self, state: State) -> None:
        self.scale.squares = as_real("reward_squares", state["reward_squares"], 0)
        self.scale.count = as_int("reward_count", state["reward_count"])
