"""The settings and presets of SAC."""

from dataclasses import dataclass
from typing import Any, ClassVar

from fastrl._core.checks import as_bool, as_real
from fastrl.agents._algorithms.twin_critics.settings import TwinCriticSettings
from fastrl.agents._run.fields import optional, positive, setting


@dataclass(frozen=True, kw_only=True)
class SACSettings(TwinCriticSettings):
    """Soft Actor-Critic with a learned temperature (Haarnoja et al., 2018).

    Entropies are those of actions in [-1, 1], whatever the bounds. The preset "sb3" has the defaults of
    Stable-Baselines3.
    """

    algorithm: ClassVar[str] = "sac"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "sb3": {"learning_rate": 3e-4, "hidden": (256, 256), "batch_size": 256, "learning_starts": 100},
    }

    temperature: float = setting(1.0, positive, "The initial weight of the entropy bonus.")
    learn_temperature: bool = setting(True, as_bool, "Adapt it, so that the entropy nears its target.")
    target_entropy: float | None = setting(
        None, optional(as_real), "That target, if not minus the number of entries in an action."
    )

    def _entropy_target(self, dims: int) -> float | None:
        """None if the temperature is fixed."""
        if not self.learn_temperature:
            return None
        return -dims if self.target_entropy is None else self.target_entropy
