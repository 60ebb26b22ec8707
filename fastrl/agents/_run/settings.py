"""The settings that every trainer has."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, TypeVar

from fastrl._core.checks import as_bool, as_choice, as_int, as_real, as_text
from fastrl.agents._nn.architecture import BUILT_IN
from fastrl.agents._nn.initialization import INITS
from fastrl.agents._nn.mlp import ACTIVATIONS, as_widths
from fastrl.agents._run.fields import (
    RunSettings,
    choice,
    count,
    fraction,
    non_negative,
    optional,
    positive,
    setting,
)

S = TypeVar("S", bound="Settings")


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    """What every algorithm has in common."""

    _length: ClassVar[str] = "steps"
    presets: ClassVar[dict[str, dict[str, Any]]] = {"default": {}}

    steps: int = setting(100_000, count, "Transitions to train on, over all environments.")
    seed: int = setting(0, as_int, "Seeds the environments, the network and the sampling.")
    num_envs: int = setting(1, partial(count, high=1 << 20), "Environments to make from an id.")
    gamma: float = setting(0.99, fraction, "Discount.")
    learning_rate: float = setting(1e-3, positive, "Adam's learning rate.")
    anneal: bool = setting(True, as_bool, "Lower the learning rate linearly to 0 over the run.")
    adam_eps: float = setting(1e-8, positive, "Added to the denominator of Adam's step.")
    max_grad_norm: float = setting(10.0, non_negative, "Clip the gradient's norm to this; 0: never.")
    architecture: str = choice(BUILT_IN, "The built-in network")
    hidden: tuple[int, ...] = setting((64, 64), as_widths, "Widths of its hidden layers.")
    value_hidden: tuple[int, ...] | None = setting(
        None, optional(as_widths), "Widths of the critic's hidden layers, if they differ."
    )
    activation: str = choice(ACTIVATIONS, "Its activation")
    init: str = choice(INITS, "Its initialisation")
    evaluations: int = setting(20, as_int, "Evaluations that pick the best policy; 0 keeps the last one.")
    eval_episodes: int = setting(10, count, "Episodes in each of them.")
    eval_max_steps: int = setting(10_000, count, "Steps after which an evaluation episode is cut short.")
    stop_return: float | None = setting(None, optional(as_real), "Stop once an evaluation reaches this.")
    checkpoint_every: float = setting(
        30.0, non_negative, "Seconds between the checkpoints to resume from; 0 writes none."
    )
    learner: str = choice(("auto", "torch", "native"), "What runs the network")
    device: str = setting("cpu", as_text, "The torch device of the network.")
    threads: int = setting(
        0, partial(as_int, high=1024), "Threads that learn; 0 takes one for a small network."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stop_return is not None and not self.evaluations:
            raise ValueError("stop_return needs evaluations to be at least 1, got 0.")

    @classmethod
    def preset(cls: type[S], name: str, /, **changes: Any) -> S:
        """The settings of a named preset, with `changes` on top."""
        return cls(**cls.presets[as_choice("preset", name, cls.presets)] | changes)

    def _adapted(self: S, num_envs: int, saved: Mapping[str, Any]) -> S:
        """For a run in this many environments. `saved` has the settings of the run that it resumes."""
        return replace(self, num_envs=num_envs)

    @property
    def _critic_hidden(self) -> tuple[int, ...]:
        return self.hidden if self.value_hidden is None else self.value_hidden

    def learning_rate_at(self, steps: int) -> float:
        return self.learning_rate * max(0.0, 1 - steps / self.steps) if self.anneal else self.learning_rate
