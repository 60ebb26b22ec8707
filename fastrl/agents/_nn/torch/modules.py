"""The built-in networks as torch modules. Their attributes have the names that policy files hold."""

from collections.abc import Iterable, Sequence
from typing import Final, TypeVar

import torch
from torch import Tensor, nn

from fastrl.agents._nn.architecture import Architecture, Head
from fastrl.agents._nn.arrays import Array, Weights
from fastrl.agents._nn.images import Image
from fastrl.agents._nn.mlp import Layers, pairs

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)


class MLP(nn.ModuleList):
    def __init__(self, layers: Layers, activation: str) -> None:
        super().__init__(
            _filled(nn.Linear(w.shape[1], len(w), device="meta"), w, b) for w, b in pairs(layers)
        )
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self):
            if index > 0:
                x = x.tanh() if self.activation == "tanh" else x.relu()
            x = layer(x)
        return x


class ImageEncoder(nn.ModuleList):
    """The features of one image, from (B, frames, columns) observations."""

    def __init__(self, layers: Layers, image: Image) -> None:
        super().__init__(
            _filled(nn.Conv2d(weight.shape[1], filters, side, stride, device="meta"), weight, bias)
            for (weight, bias), (filters, side, stride) in zip(pairs(layers), image.layers, strict=True)
        )
        self.start, self.stop = image.columns.start, image.columns.stop
        self.shape, self.axes, self.scale = list(image.shape), list(image.axes), image.scale

    def forward(self, obs: Tensor) -> Tensor:
        x = obs[:, :, self.start : self.stop].unflatten(2, self.shape).permute(self.axes).flatten(1, 2)
        x = x * self.scale
        for layer in self:
            x = layer(x).relu()
        return x.flatten(1)


class Network(nn.Module):
    """`scores` is the actor or the Q-network and `value` the critic; see `Architecture`."""

    dueling: Final[bool]
    per_candidate: Final[bool]
    convolves: Final[bool]
    other_columns: list[tuple[int, int]]

    def __init__(
        self,
        head: Head,
        mlps: Sequence[MLP],
        images: Sequence[ImageEncoder],
        other_columns: Iterable[slice],
        frames: int,
        per_candidate: bool,
    ) -> None:
        super().__init__()
        self.scores, self.value = mlps[0], mlps[1] if len(mlps) > 1 else None
        self.images = nn.ModuleList(images)
        self.other_columns = [(columns.start, columns.stop) for columns in other_columns]
        self.frames = frames
        self.dueling, self.per_candidate, self.convolves = head is Head.DUELING, per_candidate, bool(images)

    def outputs(self, obs: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """What `scores` gives, and the input of `value`. Candidates outside the `mask` are skipped."""
        if self.per_candidate:
            if mask is None:
                outputs = self.scores(obs).squeeze(2)
            else:
                outputs = obs.new_zeros(mask.shape).masked_scatter(mask, self.scores(obs[mask]))
            return outputs, torch.cat((obs.mean(1), obs.amax(1)), 1)
        features = self.features(obs)
        return self.scores(features), features

    def features(self, obs: Tensor) -> Tensor:
        features = obs.flatten(1)
        if self.convolves:
            stacks = features.unflatten(1, (self.frames, -1))
            blocks = [encoder(stacks) for encoder in self.images]
            blocks += [stacks[:, :, start:stop].flatten(1) for start, stop in self.other_columns]
            features = torch.cat(blocks, 1)
        return features


class QNetwork(Network):
    """Without a dueling head it gives what `scores` does, and so also serves as an actor."""

    def forward(self, obs: Tensor, mask: Tensor | None = None) -> Tensor:
        advantages, features = self.outputs(obs, mask)
        if not self.dueling:
            return advantages
        if self.value is None:
            advantages, value = advantages.split_with_sizes((advantages.shape[1] - 1, 1), 1)
        else:
            value = self.value(features)
        return advantages + (value - advantages.mean(1, keepdim=True))


class ActorCriticNetwork(Network):
    def forward(self, obs: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        outputs, features = self.outputs(obs, mask)
        return outputs, self.value(features)  # type: ignore[misc]


def make_module(architecture: Architecture, weights: Weights) -> Network:
    """It has copies of the weights. A Gaussian's `log_std` becomes a buffer."""
    module = (ActorCriticNetwork if architecture.head.has_critic else QNetwork)(
        architecture.head,
        [MLP(mlp.layers(weights), mlp.activation) for mlp in architecture.mlps],
        [
            ImageEncoder([weights[name] for name in image.shapes(f"images.{index}.")], image)
            for index, image in enumerate(architecture.images)
        ],
        architecture.other_columns,
        architecture.frame_stack,
        architecture.per_candidate,
    )
    if "log_std" in weights:
        module.register_buffer("log_std", torch.tensor(weights["log_std"], device="cpu"))
    return module


def _filled(layer: Layer, weight: Array, bias: Array) -> Layer:
    """A layer made on the meta device has drawn nothing from torch's generator."""
    layer.weight, layer.bias = (nn.Parameter(torch.tensor(x, device="cpu")) for x in (weight, bias))
    return layer
