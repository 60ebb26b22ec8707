"""The settings and presets of TD3."""

from dataclasses import dataclass
from typing import Any, ClassVar

from fastrl.agents._algorithms.twin_critics.settings import TwinCriticSettings
from fastrl.agents._run.fields import count, non_negative, setting


@dataclass(frozen=True, kw_only=True)
class TD3Settings(TwinCriticSettings):
    """Twin Delayed DDPG (Fujimoto et al., 2018).

    Noise is measured in half the width of the action space. The preset "sb3" has the defaults of
    Stable-Baselines3, except that it explores: there, the user has to add the action noise.
    """

    algorithm: ClassVar[str] = "td3"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "sb3": {"hidden": (400, 300), "batch_size": 256, "learning_starts": 100},
    }

    policy_delay: int = setting(2, count, "Gradient steps of the critics for each one of the actor.")
    action_noise: float = setting(0.1, non_negative, "Standard deviation of the noise that explores.")
    target_noise: float = setting(0.2, non_negative, "That of the noise on the targets' actions.")
    noise_clip: float = setting(0.5, non_negative, "The largest noise on a target's action.")
