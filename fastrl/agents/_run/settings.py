"""The settings that every trainer has."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, fields, replace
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
from fastrl.agents._run.tuned import Pending, Spaces, pending_values, tuned_values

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
    normalize_observations: bool = setting(
        False, as_bool, "Standardise observations by running statistics, which the policy keeps."
    )
    scale_rewards: bool = setting(
        False, as_bool, "Divide rewards by the root mean square of the discounted returns."
    )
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

    def __init_subclass__(cls) -> None:
        def default_of(name: str) -> object:
            default = getattr(cls, name)
            return default.default if isinstance(default, Field) else default

        cls.presets = cls.presets | {"tuned": pending_values(getattr(cls, "algorithm", ""), default_of)}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stop_return is not None and not self.evaluations:
            raise ValueError("stop_return needs evaluations to be at least 1, got 0.")

    @classmethod
    def preset(cls: type[S], name: str, /, **changes: Any) -> S:
        """The settings of a named preset, with `changes` on top.

        The values of "tuned" are chosen when a run opens its environment, and are then in its settings.json.
        Until then they read as those for any environment. Your changes are kept, also later ones that
        `dataclasses.replace` makes.
        """
        return cls(**cls.presets[as_choice("preset", name, cls.presets)] | changes)

    def _left_to_the_run(self, setting: Field[Any], value: object) -> bool:
        pending = isinstance(value, Pending) and value == self.presets["tuned"].get(setting.name)
        return pending or super()._left_to_the_run(setting, value)

    def _pending(self) -> list[str]:
        return [each.name for each in fields(self) if isinstance(getattr(self, each.name), Pending)]

    def _tuned(
        self: S,
        env: str,
        saved: Mapping[str, Any] | None = None,
        spaces: Spaces | None = None,
        num_envs: int | None = None,
    ) -> S:
        """With what "tuned" has left open set for `env`, or as in the `saved` run that is resumed.

        Without the `spaces` and `num_envs` of the opened environment, only `steps` and `num_envs` are final.
        """
        if not (pending := self._pending()):
            return self
        values: dict[str, Any] = {each.name: each.default for each in fields(self)}
        values |= tuned_values(self.algorithm, env, spaces)
        values = self._for_num_envs(values, num_envs or values["num_envs"]) | dict(saved or {})
        return replace(self, **{name: values[name] for name in pending})

    @staticmethod
    def _for_num_envs(values: dict[str, Any], num_envs: int) -> dict[str, Any]:
        """Tuned values, for another number of environments than they were found with."""
        return values

    def _adapted(self: S, num_envs: int, saved: Mapping[str, Any]) -> S:
        """For a run in this many environments. `saved` has the settings of the run that it resumes."""
        return replace(self, num_envs=num_envs)

    @property
    def _critic_hidden(self) -> tuple[int, ...]:
        return self.hidden if self.value_hidden is None else self.value_hidden

    def learning_rate_at(self, steps: int) -> float:
        return self.learning_rate * max(0.0, 1 - steps / self.steps) if self.anneal else self.learning_rate
