"""The settings and presets of DQN."""

from dataclasses import dataclass
from typing import Any, ClassVar

from fastrl._core.algorithms.dqn import EpsilonSchedule
from fastrl._core.checks import as_bool
from fastrl.agents._algorithms.off_policy.settings import OffPolicySettings
from fastrl.agents._run.fields import (
    choice,
    count,
    fraction,
    inherited,
    optional,
    setting,
)
from fastrl.agents._run.settings import Settings


@dataclass(frozen=True, kw_only=True)
class DQNSettings(OffPolicySettings):
    """Double Dueling DQN (van Hasselt et al., 2016; Wang et al., 2016).

    Presets: "original" has the settings of the original script, "sb3" the defaults of Stable-Baselines3,
    and "atari" a convolutional network on stacks of four frames.
    """

    algorithm: ClassVar[str] = "dqn"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "original": {
            "steps": 40_000, "gamma": 0.95, "learning_rate": 1e-3, "anneal": False, "adam_eps": 1e-7,
            "max_grad_norm": 0, "hidden": (16, 16), "init": "glorot", "buffer_size": 2000, "batch_size": 128,
            "replace": False, "learning_starts": 128, "train_every": 1, "updates": 1, "target_every": 5,
            "loss": "squared", "epsilon_end": 0.01, "epsilon_decay": 0.995,
        },
        "sb3": {
            "learning_rate": 1e-4, "anneal": False, "hidden": (64, 64), "buffer_size": 1_000_000,
            "batch_size": 32, "learning_starts": 100, "train_every": 4, "updates": 1, "target_every": 10_000,
            "double": False, "dueling": False, "loss": "huber", "epsilon_end": 0.05, "epsilon_fraction": 0.1,
        },
        "atari": {
            "steps": 10_000_000, "learning_rate": 1e-4, "anneal": False, "adam_eps": 1.5e-4,
            "architecture": "cnn", "hidden": (512,), "frame_stack": 4, "batch_size": 32,
            "learning_starts": 20_000, "train_every": 4, "updates": 1, "target_every": 8000, "loss": "huber",
            "epsilon_end": 0.01, "eval_max_steps": 27_000, "checkpoint_every": 600,
        },
    }  # fmt: skip

    learning_rate: float = inherited(Settings, "learning_rate", 2.3e-3)
    target_every: int = setting(256, count, "Steps between copies to the target network.")
    double: bool = setting(True, as_bool, "Let the online network choose the next action of a target.")
    dueling: bool = setting(True, as_bool, "Give the built-in network a dueling head.")
    loss: str = choice(("squared", "huber"), "The loss")
    epsilon_start: float = setting(1.0, fraction, "The initial exploration rate.")
    epsilon_end: float = setting(0.04, fraction, "The final exploration rate.")
    epsilon_fraction: float = setting(0.1, fraction, "Part of the run over which the rate falls linearly.")
    epsilon_decay: float | None = setting(
        None, optional(fraction), "Multiply the rate by this every target_every steps instead."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epsilon_end > self.epsilon_start:
            raise ValueError(
                f"epsilon_end must be at most epsilon_start ({self.epsilon_start}), got {self.epsilon_end}."
            )

    @property
    def epsilon_at(self) -> EpsilonSchedule:
        """The exploration rate, as a function of the transitions so far."""
        return EpsilonSchedule(
            self.epsilon_start,
            self.epsilon_end,
            random_steps=self.learning_starts,
            span=self.epsilon_fraction * self.steps,
            decay=self.epsilon_decay,
            decay_every=self.target_every,
        )
