"""A network as data, whichever learner runs it: its inputs, its layers and its head."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum

from fastrl._core.checks import as_choice, as_int
from fastrl.agents._nn.encoding import ActionDecoder, ObsEncoder
from fastrl.agents._nn.images import Image, split_images
from fastrl.agents._nn.mlp import ACTIVATIONS, MLPSpec, as_widths

BUILT_IN = ("mlp", "candidates", "cnn")
LOG_STD_RANGE = -20.0, 2.0  # to which those of a squashed Gaussian are clipped


class Head(Enum):
    """What a network gives. A dueling MLP has the state's value as one more output, the last."""

    Q = "q"
    DUELING = "dueling"
    CATEGORICAL = "categorical"  # logits
    GAUSSIAN = "gaussian"  # means
    SQUASHED = "squashed"  # a Gaussian's means and then its log standard deviations, before a tanh
    TANH = "tanh"  # actions, before a tanh

    @property
    def squashes(self) -> bool:
        return self in (Head.SQUASHED, Head.TANH)

    @property
    def has_critic(self) -> bool:
        return self in (Head.CATEGORICAL, Head.GAUSSIAN)


@dataclass(frozen=True)
class Architecture:
    """Without an `actor`, the layers are those of the user's module.

    Attributes:
        actor: Gives the logits, means or Q-values.
        critic: Gives the state's value, to an actor-critic or to a dueling head over candidates.
        images: Convolutions, whose features come before the `other_columns` in the MLPs' input.
        per_candidate: Observations are (A, F). The actor reads each row by itself, and the critic reads the
            rows' mean and maximum.
        normalized: Observations pass through running statistics first; see `make_normalizer`.
    """

    observations: ObsEncoder
    actions: ActionDecoder
    head: Head
    frame_stack: int = 1
    actor: MLPSpec | None = None
    critic: MLPSpec | None = None
    images: tuple[Image, ...] = ()
    other_columns: tuple[slice, ...] = ()
    per_candidate: bool = False
    normalized: bool = False

    def __post_init__(self) -> None:
        as_int("frame_stack", self.frame_stack, 1)
        if self.actions.discrete == (self.head is Head.GAUSSIAN or self.head.squashes):
            raise ValueError(f"a {self.head.value} head does not fit these actions.")
        if self.actions.multi and self.head is not Head.CATEGORICAL:
            raise ValueError(f"a {self.head.value} head does not fit MultiDiscrete actions.")

    def with_layers(self, kind: str, hidden: object, value_hidden: object, activation: str) -> Architecture:
        """One of the `BUILT_IN` networks, for these inputs and this head."""
        shape, count, head = self.observations.shape, self.actions.size, self.head
        per_candidate = as_choice("kind", kind, BUILT_IN) == "candidates"
        images: list[Image] = []
        others = self.observations.columns
        if kind == "cnn":
            images, others = split_images(self.observations, self.frame_stack)
            if not images:
                shapes = ", ".join(str(leaf.shape) for _, leaf in self.observations.leaves)
                raise ValueError(f"architecture 'cnn' needs an image of at least 3 × 3, got shape {shapes}.")
        if per_candidate:
            if not (self.actions.kind == "Discrete" and len(shape) == 2 and shape[0] == count):
                raise ValueError(
                    "architecture 'candidates' needs A Discrete actions and observations of shape (A, "
                    f"features), got {count} {self.actions.kind} actions and "
                    f"shape {shape}."
                )
            if self.frame_stack > 1:
                raise ValueError(f"architecture 'candidates' needs frame_stack 1, got {self.frame_stack}.")
            inputs, critic_inputs, outputs = shape[1], 2 * shape[1], 1
        else:
            inputs = sum(image.features for image in images)
            inputs += self.frame_stack * sum(columns.stop - columns.start for columns in others)
            critic_inputs, outputs = inputs, self.outputs + (head is Head.DUELING)

        as_choice("activation", activation, ACTIVATIONS)
        actor = MLPSpec("scores.", (inputs, *as_widths("hidden", hidden), outputs), activation)
        critic = MLPSpec("value.", (critic_inputs, *as_widths("value_hidden", value_hidden), 1), activation)
        return replace(
            self,
            actor=actor,
            critic=critic if head.has_critic or (per_candidate and head is Head.DUELING) else None,
            images=tuple(images),
            other_columns=tuple(others),
            per_candidate=per_candidate,
        )

    @property
    def kind(self) -> str:
        """The name that settings and files know it by."""
        if self.actor is None:
            return "custom"
        return "candidates" if self.per_candidate else "cnn" if self.images else "mlp"

    @property
    def outputs(self) -> int:
        """The numbers that the network gives for an observation, a state's value aside."""
        return self.actions.size * (2 if self.head is Head.SQUASHED else 1)

    @property
    def input_shape(self) -> tuple[int, ...]:
        shape = self.observations.shape
        return shape if self.frame_stack == 1 else (self.frame_stack, *shape)

    @property
    def mlps(self) -> list[MLPSpec]:
        return [mlp for mlp in (self.actor, self.critic) if mlp is not None]

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each weight, as torch's `Linear` and `Conv2d` lay them out."""
        parts = [mlp.shapes() for mlp in self.mlps]
        parts += [image.shapes(f"images.{index}.") for index, image in enumerate(self.images)]
        return {name: shape for part in parts for name, shape in part.items()}
