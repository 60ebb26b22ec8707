"""The settings of each algorithm. A field's help, check and command-line option come from its line."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, TypeVar

from fastrl._core.checks import as_bool, as_choice, as_int, as_real, as_text, describe
from fastrl.buffers.replay import MAX_FRAME_STACK, MAX_N_STEP

Check = Callable[[str, Any], Any]
S = TypeVar("S", bound="Settings")

ACTIVATIONS = ("relu", "tanh")
BUILT_IN = ("mlp", "candidates", "cnn")
MAX_LAYERS = 64

_count = partial(as_int, low=1)
_fraction = partial(as_real, low=0, high=1)
_non_negative = partial(as_real, low=0)


def _positive(name: str, value: object) -> float:
    number = as_real(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be above 0, got {number:g}.")
    return number


def as_widths(name: str, value: object) -> tuple[int, ...]:
    if not isinstance(value, list | tuple):
        raise TypeError(f"{name} must be layer widths such as (64, 64), got {describe(value)}.")
    if len(value) > MAX_LAYERS:
        raise ValueError(f"{name} must have at most {MAX_LAYERS} layers, got {len(value)}.")
    return tuple(_count(f"each width in {name}", width) for width in value)


def _optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def _setting(default: Any, check: Check, text: str) -> Any:
    return field(default=default, metadata={"check": check, "help": text})


def _choice(choices: tuple[str, ...], text: str) -> Any:
    """One of `choices`, by default the first."""
    return _setting(choices[0], partial(as_choice, choices=choices), f"{text}: {', '.join(choices)}.")


def _inherited(parent: type["Settings"], name: str, default: Any) -> Any:
    """A setting of `parent` with another default."""
    return field(default=default, metadata=parent.__dataclass_fields__[name].metadata)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every algorithm has in common."""

    algorithm: ClassVar[str]
    _length: ClassVar[str] = "steps"
    presets: ClassVar[dict[str, dict[str, Any]]] = {"default": {}}

    steps: int = _setting(100_000, _count, "Transitions to train on, over all environments.")
    seed: int = _setting(0, as_int, "Seeds the environments, the network and the sampling.")
    num_envs: int = _setting(1, partial(_count, high=1 << 20), "Environments to make from an id.")
    gamma: float = _setting(0.99, _fraction, "Discount.")
    learning_rate: float = _setting(1e-3, _positive, "Adam's step size.")
    anneal: bool = _setting(True, as_bool, "Lower the learning rate linearly to 0 over the run.")
    adam_eps: float = _setting(1e-8, _positive, "Added to the denominator of Adam's step.")
    max_grad_norm: float = _setting(
        10.0, _non_negative, "Longer gradients are scaled down to this; 0: never."
    )
    architecture: str = _choice(BUILT_IN, "The built-in network")
    hidden: tuple[int, ...] = _setting((64, 64), as_widths, "Widths of its hidden layers.")
    value_hidden: tuple[int, ...] | None = _setting(
        None, _optional(as_widths), "Widths for a separate value network, if they differ."
    )
    activation: str = _choice(ACTIVATIONS, "Its activation")
    init: str = _choice(("uniform", "glorot", "orthogonal"), "Its first weights")
    evaluations: int = _setting(20, as_int, "Evaluations that pick the best policy; 0 keeps the last one.")
    eval_episodes: int = _setting(10, _count, "Episodes in each of them.")
    eval_max_steps: int = _setting(10_000, _count, "Steps after which an evaluation episode is cut short.")
    stop_return: float | None = _setting(None, _optional(as_real), "Stop once an evaluation reaches this.")
    checkpoint_every: float = _setting(
        30.0, _non_negative, "Seconds between the checkpoints to resume from; 0 writes none."
    )
    learner: str = _choice(("auto", "torch", "native"), "What runs the network")
    device: str = _setting("cpu", as_text, "The torch device of the network.")
    threads: int = _setting(
        0, partial(as_int, high=1024), "Threads for torch; 0 takes one for a small network."
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = setting.metadata["check"](setting.name, getattr(self, setting.name))
            object.__setattr__(self, setting.name, value)
        if self.stop_return is not None and not self.evaluations:
            raise ValueError("stop_return needs evaluations to be at least 1, got 0.")

    @classmethod
    def preset(cls: type[S], name: str, /, **changes: Any) -> S:
        """The settings of a named preset, with `changes` on top."""
        return cls(**cls.presets[as_choice("preset", name, cls.presets)] | changes)

    def learning_rate_at(self, steps: int) -> float:
        return self.learning_rate * max(0.0, 1 - steps / self.steps) if self.anneal else self.learning_rate


@dataclass(frozen=True, kw_only=True)
class DQNSettings(Settings):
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

    learning_rate: float = _inherited(Settings, "learning_rate", 2.3e-3)
    buffer_size: int = _setting(100_000, _count, "Transitions that the replay buffer holds.")
    batch_size: int = _setting(128, _count, "Transitions in an update.")
    replace: bool = _setting(True, as_bool, "Sample each batch with replacement.")
    prioritized: bool = _setting(False, as_bool, "Sample transitions by the size of their last error.")
    alpha: float = _setting(0.6, _fraction, "How much priorities count, from 0 to 1.")
    beta: float = _setting(0.4, _fraction, "The first exponent of importance weights; it rises to 1.")
    n_step: int = _setting(1, partial(_count, high=MAX_N_STEP), "Steps of reward in a target.")
    share_observations: bool = _setting(False, as_bool, "Store each observation once.")
    frame_stack: int = _setting(
        1, partial(_count, high=MAX_FRAME_STACK), "Observations that the network sees at a time."
    )
    learning_starts: int = _setting(1000, as_int, "Steps of random actions before the first update.")
    train_every: int = _setting(256, _count, "Steps between rounds of updates.")
    updates: int = _setting(64, _count, "Updates in a round.")
    target_every: int = _setting(256, _count, "Steps between copies to the target network.")
    double: bool = _setting(True, as_bool, "Let the online network choose the next action of a target.")
    dueling: bool = _setting(True, as_bool, "Give the built-in network a dueling head.")
    loss: str = _choice(("squared", "huber"), "The loss")
    epsilon_start: float = _setting(1.0, _fraction, "The first exploration rate.")
    epsilon_end: float = _setting(0.04, _fraction, "The last exploration rate.")
    epsilon_fraction: float = _setting(0.1, _fraction, "Part of the run over which the rate falls linearly.")
    epsilon_decay: float | None = _setting(
        None, _optional(_fraction), "Multiply the rate by this every target_every steps instead."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epsilon_end > self.epsilon_start:
            raise ValueError(
                f"epsilon_end must be at most epsilon_start ({self.epsilon_start}), got {self.epsilon_end}."
            )
        if self.prioritized and not self.replace:
            raise ValueError("prioritized sampling needs replace to be True, got False.")
        if not self.replace and self.batch_size > min(self.buffer_size, self.learning_starts + 1):
            raise ValueError(
                f"batch_size must fit in buffer_size ({self.buffer_size}) and learning_starts "
                f"({self.learning_starts}) when sampling without replacement, got {self.batch_size}."
            )

    def beta_at(self, steps: int) -> float:
        return min(1.0, self.beta + (1 - self.beta) * steps / self.steps)

    def epsilon_at(self, steps: int) -> float:
        """The exploration rate after `steps` transitions."""
        if steps < self.learning_starts:
            return 1.0
        if self.epsilon_decay is None:
            span = self.epsilon_fraction * self.steps
            if steps and steps >= span:
                return self.epsilon_end
            return self.epsilon_start - steps / (span or 1) * (self.epsilon_start - self.epsilon_end)
        decays = (steps - self.learning_starts) // self.target_every
        return max(self.epsilon_start * self.epsilon_decay**decays, self.epsilon_end)


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings(Settings):
    """What PPO and A2C have in common."""

    gamma: float = _inherited(Settings, "gamma", 0.98)
    adam_eps: float = _inherited(Settings, "adam_eps", 1e-5)
    max_grad_norm: float = _inherited(Settings, "max_grad_norm", 0.5)
    activation: str = _inherited(Settings, "activation", "tanh")
    init: str = _inherited(Settings, "init", "orthogonal")
    rollout_steps: int = _setting(1024, _count, "Steps of each environment in a rollout.")
    lam: float = _setting(0.9, _fraction, "Lambda of generalised advantage estimation.")
    normalize_advantages: bool = _setting(
        True, as_bool, "Give a rollout's advantages mean 0 and deviation 1."
    )
    scale_rewards: bool = _setting(
        True, as_bool, "Divide rewards by the typical size of a discounted return."
    )
    value_coef: float = _setting(0.5, _non_negative, "Weight of the value loss.")
    entropy_coef: float = _setting(0.0, _non_negative, "Weight of the entropy bonus.")
    log_std: float = _setting(
        0.0, partial(as_real, low=-20, high=20), "First log deviation of Gaussian actions."
    )


@dataclass(frozen=True, kw_only=True)
class PPOSettings(OnPolicySettings):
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

    learning_rate: float = _inherited(Settings, "learning_rate", 2e-3)
    batch_size: int = _setting(128, _count, "Transitions in an update.")
    epochs: int = _setting(10, _count, "Passes over each rollout.")
    clip: float = _setting(0.2, _positive, "How far the probability ratio may move from 1.")


@dataclass(frozen=True, kw_only=True)
class A2CSettings(OnPolicySettings):
    """Synchronous advantage actor-critic (Mnih et al., 2016): one update on each whole rollout.

    The preset "rwa" fits a linear score over the candidates of "fastrl/RWA-v0".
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

    num_envs: int = _inherited(Settings, "num_envs", 8)
    steps: int = _inherited(Settings, "steps", 200_000)
    gamma: float = _inherited(Settings, "gamma", 0.99)
    learning_rate: float = _inherited(Settings, "learning_rate", 3e-3)
    rollout_steps: int = _inherited(OnPolicySettings, "rollout_steps", 32)
    lam: float = _inherited(OnPolicySettings, "lam", 1.0)
    activation: str = _inherited(Settings, "activation", "relu")
    entropy_coef: float = _inherited(OnPolicySettings, "entropy_coef", 0.01)
