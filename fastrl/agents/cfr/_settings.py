"""The settings of Deep CFR. A field's help, check and command-line option come from its line."""

from dataclasses import dataclass, fields
from functools import partial
from typing import ClassVar

from fastrl._core.checks import as_bool, as_int
from fastrl.agents._settings import _count, _non_negative, _positive, _setting, as_widths


@dataclass(frozen=True, kw_only=True)
class CFRSettings:
    """External-sampling Deep CFR (Brown et al., 2019)."""

    algorithm: ClassVar[str] = "cfr"
    _length: ClassVar[str] = "iterations"

    iterations: int = _setting(80, partial(_count, high=1 << 24), "Rounds of traversals and fitting.")
    traversals: int = _setting(
        1000, partial(_count, high=1 << 40), "Traversals for each player in an iteration."
    )
    seed: int = _setting(0, as_int, "Seeds the networks and the sampling.")
    hidden: tuple[int, ...] = _setting((256,), as_widths, "Widths of each network's hidden layers.")
    updates: int = _setting(40, _count, "Updates of each player's regret network in an iteration.")
    policy_updates: int = _setting(20, _count, "Updates of the average policy in an iteration.")
    batch_size: int = _setting(1024, _count, "Distinct information states in an update.")
    learning_rate: float = _setting(1e-2, _positive, "Adam's largest step size in each fit.")
    warm_start: bool = _setting(True, as_bool, "Fit each regret network from its last weights, not new ones.")
    memory_mb: float = _setting(256.0, _positive, "Megabytes for all the reservoirs together.")
    evaluations: int = _setting(10, as_int, "Times that NashConv is computed, evenly spread.")
    max_histories: int = _setting(500_000, as_int, "A game with a larger tree gets no NashConv.")
    checkpoint_every: float = _setting(
        30.0, _non_negative, "Seconds between the checkpoints to resume from; 0 writes none."
    )
    threads: int = _setting(1, partial(_count, high=1024), "Threads for torch.")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = setting.metadata["check"](setting.name, getattr(self, setting.name))
            object.__setattr__(self, setting.name, value)
