"""Where the images are in an observation's row, and the convolutions that read each of them."""

import math
from dataclasses import dataclass

import numpy as np

from fastrl.agents._nn.encoding import ObsEncoder

# (filters, side of the kernel, stride) of each layer
_LARGE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al., 2015
_SMALL = ((16, 3, 1),)
_LARGE_SIDE, _SMALL_SIDE = 36, 3  # the shortest sides that they fit


@dataclass(frozen=True)
class Image:
    """One leaf of an observation. The frames of a stack become further channels.

    Attributes:
        columns: Its place in a flattened row.
        shape: Its three axes as stored.
        axes: The order that turns (B, frames, *shape) into (B, frames, channels, height, width).
        scale: What its values are multiplied by.
    """

    columns: slice
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    scale: float
    frames: int

    @property
    def input_shape(self) -> tuple[int, int, int]:
        channels, height, width = (self.shape[axis - 2] for axis in self.axes[2:])
        return self.frames * channels, height, width

    @property
    def layers(self) -> tuple[tuple[int, int, int], ...]:
        return _LARGE if min(self.input_shape[1:]) >= _LARGE_SIDE else _SMALL

    @property
    def features(self) -> int:
        """How many numbers the last layer gives."""
        _, *sides = self.input_shape
        for _, kernel, stride in self.layers:
            sides = [(side - kernel) // stride + 1 for side in sides]
        return self.layers[-1][0] * math.prod(sides)

    def shapes(self, prefix: str) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        inputs = self.input_shape[0]
        for index, (filters, side, _) in enumerate(self.layers):
            shapes[f"{prefix}{index}.weight"] = (filters, inputs, side, side)
            shapes[f"{prefix}{index}.bias"], inputs = (filters,), filters
        return shapes


def split_images(observations: ObsEncoder, frames: int) -> tuple[list[Image], list[slice]]:
    """The images, and the columns of every other leaf.

    An image has two axes, or three with the channels at the shorter end.
    """
    images, others = [], []
    for (_, leaf), columns in zip(observations.leaves, observations.columns, strict=True):
        shape = leaf.shape if len(leaf.shape) != 2 else (1, *leaf.shape)
        if len(shape) == 3 and leaf.bounds is None:
            axes = (0, 1, 4, 2, 3) if shape[2] <= shape[0] else (0, 1, 2, 3, 4)
            image = Image(columns, shape, axes, 1 / 255 if leaf.dtype == np.uint8 else 1.0, frames)
            if min(image.input_shape[1:]) >= _SMALL_SIDE:
                images.append(image)
                continue
        others.append(columns)
    return images, others
