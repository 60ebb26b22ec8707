"""The settings of every algorithm that learns from a replay buffer."""

from dataclasses import dataclass
from functools import partial

from fastrl._core.checks import as_bool, as_int
from fastrl.agents._run.fields import count, fraction, setting
from fastrl.agents._run.settings import Settings
from fastrl.buffers.replay import MAX_FRAME_STACK, MAX_N_STEP


@dataclass(frozen=True, kw_only=True)
class OffPolicySettings(Settings):
    buffer_size: int = setting(100_000, count, "Transitions that the replay buffer holds.")
    batch_size: int = setting(128, count, "Transitions in a gradient step.")
    replace: bool = setting(True, as_bool, "Sample each batch with replacement.")
    prioritized: bool = setting(False, as_bool, "Sample transitions by their last TD error.")
    alpha: float = setting(0.6, fraction, "How much priorities count, from 0 to 1.")
    beta: float = setting(0.4, fraction, "The initial exponent of importance weights; it rises to 1.")
    n_step: int = setting(1, partial(count, high=MAX_N_STEP), "Steps of reward in a target.")
    share_observations: bool = setting(False, as_bool, "Store each observation once.")
    frame_stack: int = setting(
        1, partial(count, high=MAX_FRAME_STACK), "Observations that the network sees at a time."
    )
    learning_starts: int = setting(1000, as_int, "Steps of random actions before the first update.")
    train_every: int = setting(256, count, "Steps between rounds of updates.")
    updates: int = setting(64, count, "Gradient steps in a round.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prioritized and not self.replace:
            raise ValueError("prioritized sampling needs replace to be True, got False.")
        if not self.replace and self.batch_size > min(self.buffer_size, self.learning_starts + 1):
            raise ValueError(
                f"batch_size must fit in buffer_size ({self.buffer_size}) and learning_starts "
                f"({self.learning_starts}) when sampling without replacement, got {self.batch_size}."
            )

    def beta_at(self, steps: int) -> float:
        return min(1.0, self.beta + (1 - self.beta) * steps / self.steps)
