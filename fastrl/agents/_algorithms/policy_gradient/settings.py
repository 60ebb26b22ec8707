"""The settings and presets of PPO and A2C."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, TypeVar

from fastrl._core.checks import as_bool, as_real
from fastrl.agents._run.fields import (
    Default,
    count,
    fraction,
    inherited,
    non_negative,
    positive,
    setting,
)
from fastrl.agents._run.settings import Settings

S = TypeVar("S", bound="PolicyGradientSettings")


@dataclass(frozen=True, kw_only=True)
class PolicyGradientSettings(Settings):
    """What PPO and A2C have in common."""

    gamma: float = inherited(Settings, "gamma", 0.98)
    adam_eps: float = inherited(Settings, "adam_eps", 1e-5)
    max_grad_norm: float = inherited(Settings, "max_grad_norm", 0.5)
    activation: str = inherited(Settings, "activation", "tanh")
    init: str = inherited(Settings, "init", "orthogonal")
    rollout_steps: int = setting(
        Default(1024), count, "Steps of each environment in a rollout; by default fewer if they are many."
    )
    lam: float = setting(0.9, fraction, "Lambda of generalised advantage estimation.")
    normalize_advantages: bool = setting(
        True, as_bool, "Give a rollout's advantages mean 0 and standard deviation 1."
    )
    scale_rewards: bool = inherited(Settings, "scale_rewards", True)
    value_coef: float = setting(0.5, non_negative, "Weight of the value loss.")
    entropy_coef: float = setting(0.0, non_negative, "Weight of the entropy bonus.")
    log_std: float = setting(
        0.0, partial(as_real, low=-20, high=20), "Initial log standard deviation of Gaussian actions."
    )

    @staticmethod
    def _for_num_envs(values: dict[str, Any], num_envs: int) -> dict[str, Any]:
        """A rollout keeps its size, but not at the price of cutting every return short."""
        length = values["rollout_steps"]
        return values | {"rollout_steps": max(length * values["num_envs"] // num_envs, min(length, 16))}

    def _adapted(self: S, num_envs: int, saved: Mapping[str, Any]) -> S:
        """Where many environments would leave the run fewer than 4 default rollouts, it gets about 16."""
        length = self.rollout_steps
        if isinstance(length, Default):
            if self.steps < 4 * length * num_envs:
                usual_size = length * type(self).num_envs
                length = min(length, max(self.steps // 16 // num_envs, -(-usual_size // num_envs)))
            length = saved.get("rollout_steps", int(length))
        return replace(self, num_envs=num_envs, rollout_steps=length)

    def _schedule(self) -> tuple[int, int]:
        """The epochs over a rollout, and their batch size."""
        return 1, self.rollout_steps * self.num_envs

    def _clip(self) -> float | None:
        """The range of the clipped objective; None for the plain policy gradient."""
        return None


@dataclass(frozen=True, kw_only=True)
class PPOSettings(PolicyGradientSettings):
    """Proximal policy optimisation with the clipped objective (Schulman et al., 2017).

    The preset "sb3" has the defaults of Stable-Baselines3.
    """

    algorithm: ClassVar[str] = "ppo"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "sb3": {
            "gamma": 0.99, "learning_rate": 3e-4, "anneal": False, "rollout_steps": 2048, "lam": 0.95,
            "scale_rewards": False, "batch_size": 64, "epochs": 10,
        },
    }  # fmt: skip

    learning_rate: float = inherited(Settings, "learning_rate", 2e-3)
    batch_size: int = setting(128, count, "Transitions in a gradient step.")
    epochs: int = setting(10, count, "Passes over each rollout.")
    clip: float = setting(0.2, positive, "How far the probability ratio may move from 1.")

    def _schedule(self) -> tuple[int, int]:
        return self.epochs, self.batch_size

    def _clip(self) -> float:
        return self.clip


@dataclass(frozen=True, kw_only=True)
class A2CSettings(PolicyGradientSettings):
    """Synchronous advantage actor-critic (Mnih et al., 2016): one update on each whole rollout.

    The preset "rwa" fits linear logits over the candidates of "fastrl/RWA-v0".
    """

    algorithm: ClassVar[str] = "a2c"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "rwa": {
            "steps": 6_000_000, "num_envs": 128, "rollout_steps": 8, "learning_rate": 0.03, "lam": 0.9,
            "entropy_coef": 0, "architecture": "candidates", "hidden": (), "value_hidden": (32,),
            "evaluations": 0,
        },
    }  # fmt: skip

    num_envs: int = inherited(Settings, "num_envs", 8)
    steps: int = inherited(Settings, "steps", 200_000)
    gamma: float = inherited(Settings, "gamma", 0.99)
    learning_rate: float = inherited(Settings, "learning_rate", 3e-3)
    rollout_steps: int = inherited(PolicyGradientSettings, "rollout_steps", Default(32))
    lam: float = inherited(PolicyGradientSettings, "lam", 1.0)
    activation: str = inherited(Settings, "activation", "relu")
    entropy_coef: float = inherited(PolicyGradientSettings, "entropy_coef", 0.01)
