"""Drop-in buffers and a vector environment for Stable-Baselines3."""

from fastrl._util.extras import require

require("stable_baselines3", extra="sb3", purpose="fastrl.integrations.sb3")

from fastrl.integrations.sb3._replay import ReplayBuffer  # noqa: E402
from fastrl.integrations.sb3._rollout import RolloutBuffer  # noqa: E402
from fastrl.integrations.sb3._vec_env import VecEnv  # noqa: E402

__all__ = ["ReplayBuffer", "RolloutBuffer", "VecEnv"]

# Saved models and buffers name their classes, so let them name the public place.
ReplayBuffer.__module__ = RolloutBuffer.__module__ = VecEnv.__module__ = __name__
