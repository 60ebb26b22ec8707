"""The settings that SAC and TD3 have in common."""

from dataclasses import dataclass

from fastrl.agents._algorithms.off_policy.settings import OffPolicySettings
from fastrl.agents._run.fields import fraction, inherited, setting


@dataclass(frozen=True, kw_only=True)
class TwinCriticSettings(OffPolicySettings):
    anneal: bool = inherited(OffPolicySettings, "anneal", False)
    max_grad_norm: float = inherited(OffPolicySettings, "max_grad_norm", 0.0)
    hidden: tuple[int, ...] = inherited(OffPolicySettings, "hidden", (128, 128))
    buffer_size: int = inherited(OffPolicySettings, "buffer_size", 1_000_000)
    train_every: int = inherited(OffPolicySettings, "train_every", 1)
    updates: int = inherited(OffPolicySettings, "updates", 1)
    tau: float = setting(0.005, fraction, "How far the target networks move towards the others in a step.")
