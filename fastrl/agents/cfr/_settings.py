"""The settings of Deep CFR."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from fastrl._core.checks import as_bool, as_int
from fastrl.agents._nn.mlp import as_widths
from fastrl.agents._run.fields import RunSettings, count, non_negative, positive, setting

MAX_GAMES = 1 << 32


@dataclass(frozen=True, kw_only=True)
class CFRSettings(RunSettings):
    """External-sampling Deep CFR (Brown et al., 2019)."""

    algorithm: ClassVar[str] = "cfr"
    _length: ClassVar[str] = "iterations"

    iterations: int = setting(80, partial(count, high=1 << 24), "Rounds of traversals and fitting.")
    traversals: int = setting(
        1000, partial(count, high=1 << 40), "Traversals for each player in an iteration."
    )
    seed: int = setting(0, as_int, "Seeds the networks and the sampling.")
    hidden: tuple[int, ...] = setting((256,), as_widths, "Widths of each network's hidden layers.")
    updates: int = setting(40, count, "Gradient steps of each player's regret network in an iteration.")
    policy_updates: int = setting(20, count, "Gradient steps of the average policy in an iteration.")
    batch_size: int = setting(1024, count, "Distinct information states in a gradient step.")
    learning_rate: float = setting(1e-2, positive, "The peak learning rate of each fit.")
    warm_start: bool = setting(True, as_bool, "Fit each regret network from its last weights, not new ones.")
    memory_mb: float = setting(256.0, positive, "Megabytes for all the reservoirs together.")
    evaluations: int = setting(10, as_int, "Times that the policy is evaluated, evenly spread.")
    max_histories: int = setting(500_000, as_int, "A game with a larger tree gets matches, not NashConv.")
    match_games: int = setting(10_000, partial(count, high=MAX_GAMES), "Games in each of those matches.")
    checkpoint_every: float = setting(
        30.0, non_negative, "Seconds between the checkpoints to resume from; 0 writes none."
    )
    threads: int = setting(1, partial(count, high=1024), "Threads for a fit, which has use for two.")
    workers: int = setting(1, partial(count, high=1024), "Processes for traversals and matches.")
