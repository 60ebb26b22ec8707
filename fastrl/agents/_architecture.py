"""What a network is, whichever learner runs it: its layers, its weights' names and their first values."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fastrl._core.checks import as_choice, as_int
from fastrl._core.memory import check_fits
from fastrl._core.nn.mlp import MLP as Perceptron
from fastrl.agents._images import Image, split_images
from fastrl.agents._settings import ACTIVATIONS, BUILT_IN, DQNSettings, Settings, as_widths
from fastrl.agents._spaces import Actions, Array, Observations

Weights = dict[str, Array]


@dataclass(frozen=True)
class Architecture:
    """A built-in network is one or two stacks of linear layers, "scores" and "value".

    Attributes:
        kind: "mlp" scores every action from the flattened observation. "candidates" reads an (A, F)
            observation: one stack scores each row, and the value stack reads the rows' mean and maximum.
            "cnn" is an "mlp" on what convolutions make of the images, followed by the other leaves.
            "custom" is the user's module.
        head: "q" and "dueling" give action values; a dueling "mlp" has the state's value as its last output.
            "categorical" gives logits and "gaussian" gives means.
    """

    kind: str
    head: str
    hidden: tuple[int, ...]
    value_hidden: tuple[int, ...]
    activation: str
    observations: Observations
    actions: Actions
    frame_stack: int = 1

    def __post_init__(self) -> None:
        as_choice("kind", self.kind, (*BUILT_IN, "custom"))
        as_choice("head", self.head, ("q", "dueling", "categorical", "gaussian"))
        as_choice("activation", self.activation, ACTIVATIONS)
        as_widths("hidden", self.hidden)
        as_widths("value_hidden", self.value_hidden)
        as_int("frame_stack", self.frame_stack, 1)
        if self.actions.discrete == (self.head == "gaussian"):
            raise ValueError("DQN needs Discrete actions, but the action space is a Box. Use PPO or A2C.")
        shape, count = self.observations.shape, self.actions.size
        if self.kind == "candidates" and not (
            self.actions.discrete and len(shape) == 2 and shape[0] == count
        ):
            raise ValueError(
                "architecture 'candidates' needs A Discrete actions and observations of shape (A, features), "
                f"got {count} {'Discrete' if self.actions.discrete else 'Box'} actions and shape {shape}."
            )
        if self.kind == "candidates" and self.frame_stack > 1:
            raise ValueError(f"architecture 'candidates' needs frame_stack 1, got {self.frame_stack}.")
        if self.kind == "cnn" and not self.split_images()[0]:
            shapes = ", ".join(str(tuple(part["shape"])) for part in self.observations.parts)
            raise ValueError(f"architecture 'cnn' needs an image of at least 3 × 3, got shape {shapes}.")

    @classmethod
    def of(
        cls, settings: Settings, observations: Observations, actions: Actions, custom: bool
    ) -> Architecture:
        if isinstance(settings, DQNSettings):
            head = "dueling" if settings.dueling and not custom else "q"
        else:
            head = "categorical" if actions.discrete else "gaussian"
        kind = "custom" if custom else settings.architecture
        value_hidden = settings.hidden if settings.value_hidden is None else settings.value_hidden
        frames = settings.frame_stack if isinstance(settings, DQNSettings) else 1
        return cls(
            kind, head, settings.hidden, value_hidden, settings.activation, observations, actions, frames
        )

    @property
    def input_shape(self) -> tuple[int, ...]:
        shape = self.observations.shape
        return shape if self.frame_stack == 1 else (self.frame_stack, *shape)

    def split_images(self) -> tuple[list[Image], list[slice]]:
        """The images that convolutions read, and the columns of the other leaves."""
        if self.kind != "cnn":
            return [], self.observations.columns
        return split_images(self.observations, self.frame_stack)

    @property
    def has_critic(self) -> bool:
        return self.head in ("categorical", "gaussian")

    def with_candidates(self, count: int) -> Architecture:
        """The same "candidates" network, for another number of rows."""
        observations = Observations(
            [self.observations.parts[0] | {"shape": [count, self.observations.shape[1]]}]
        )
        return replace(
            self, observations=observations, actions=Actions(self.actions.layout | {"count": count})
        )

    def stacks(self) -> dict[str, tuple[int, ...]]:
        """The widths of each stack, from its input to its output."""
        if self.kind == "candidates":
            features = self.observations.shape[1]
            scores, value = (features, *self.hidden, 1), (2 * features, *self.value_hidden, 1)
            return {"scores": scores} if self.head == "q" else {"scores": scores, "value": value}
        images, others = self.split_images()
        inputs = sum(image.features for image in images)
        inputs += self.frame_stack * sum(columns.stop - columns.start for columns in others)
        scores = (inputs, *self.hidden, self.actions.size + (self.head == "dueling"))
        return (
            {"scores": scores, "value": (inputs, *self.value_hidden, 1)}
            if self.has_critic
            else {"scores": scores}
        )

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each weight, as torch's `Linear` and `Conv2d` lay them out."""
        shapes: dict[str, tuple[int, ...]] = {}
        for stack, widths in self.stacks().items():
            for layer, (inputs, outputs) in enumerate(pairwise(widths)):
                shapes[f"{stack}.{layer}.weight"] = (outputs, inputs)
                shapes[f"{stack}.{layer}.bias"] = (outputs,)
        for index, image in enumerate(self.split_images()[0]):
            for layer, shape in enumerate(image.kernel_shapes()):
                shapes[f"images.{index}.{layer}.weight"] = shape
                shapes[f"images.{index}.{layer}.bias"] = shape[:1]
        return shapes

    def perceptrons(self, weights: Weights, gradients: Weights | None = None) -> dict[str, Perceptron]:
        """Each stack in compiled form. They read `weights` in place, and so follow them while they train."""

        def layers(arrays: Weights, stack: str, depth: int) -> list[tuple[Array, Array]]:
            return [(arrays[f"{stack}.{i}.weight"], arrays[f"{stack}.{i}.bias"]) for i in range(depth)]

        return {
            stack: Perceptron(
                layers(weights, stack, len(widths) - 1),
                self.activation == "tanh",
                None if gradients is None else layers(gradients, stack, len(widths) - 1),
            )
            for stack, widths in self.stacks().items()
        }

    def first_weights(self, init: str, rng: np.random.Generator) -> Weights:
        shapes = self.shapes()
        copies = 8  # the gradient, Adam's moments, the target network and the best policy among them
        check_fits(f"hidden {self.hidden}", 4 * copies * sum(map(math.prod, shapes.values())))
        weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        last_gains = {  # a small last layer makes the first policy nearly uniform
            f"{stack}.{len(widths) - 2}": 0.01 if stack == "scores" and self.has_critic else 1.0
            for stack, widths in self.stacks().items()
        }
        for layer in (name.removesuffix(".bias") for name in shapes if name.endswith(".bias")):
            bias = weights[f"{layer}.bias"]
            weight = weights[f"{layer}.weight"].reshape(len(bias), -1)
            if init == "uniform":
                for array in (weight, bias):
                    array[:] = rng.uniform(-1, 1, array.shape) / math.sqrt(weight.shape[1])
            elif init == "glorot":
                weight[:] = rng.uniform(-1, 1, weight.shape) * math.sqrt(6 / sum(weight.shape))
            else:
                weight[:] = last_gains.get(layer, math.sqrt(2)) * _orthogonal(weight.shape, rng)
        return weights


def _orthogonal(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q *= np.sign(np.diag(r))
    return q if shape[0] >= shape[1] else q.T
