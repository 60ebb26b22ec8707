"""The forward pass of a built-in network without torch: convolutions in NumPy, and compiled perceptrons."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._spaces import Array


class NumpyNetwork:
    """Reads `weights` in place, so it follows them while they train."""

    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        self._stacks = architecture.perceptrons(weights)
        self._weights = weights
        self._images, self._others = architecture.split_images()
        self._frames = architecture.frame_stack
        self._width = architecture.observations.columns[-1].stop
        self._outputs = architecture.actions.size
        self._per_candidate = architecture.kind == "candidates"

    def scores(self, rows: Array) -> Array:
        """(B, A). Leaves out a dueling head, which shifts all actions alike and so changes no choice."""
        x = self._stacks["scores"].forward(self._features(rows) if self._images else rows)
        return x.reshape(rows.shape[:2]) if self._per_candidate else x[:, : self._outputs]

    def values(self, rows: Array) -> Array:
        """(B,), for an "mlp" with a critic."""
        return self._stacks["value"].forward(rows)[:, 0]

    def _features(self, rows: Array) -> Array:
        count = len(rows)
        rows = rows.reshape(count, self._frames, self._width).astype(np.float32, copy=False)
        blocks = []
        for index, image in enumerate(self._images):
            x = rows[:, :, image.columns].reshape(count, self._frames, *image.shape).transpose(image.axes)
            x = x.reshape(count, *image.input_shape) * image.scale
            for layer, (_, side, stride) in enumerate(image.layers):
                weight, bias = (self._weights[f"images.{index}.{layer}.{n}"] for n in ("weight", "bias"))
                windows = sliding_window_view(x, (side, side), (2, 3))[:, :, ::stride, ::stride]
                x = np.tensordot(windows, weight, ((1, 4, 5), (1, 2, 3))) + bias
                x = np.maximum(x, 0).transpose(0, 3, 1, 2)
            blocks.append(x)
        blocks += [rows[:, :, columns] for columns in self._others]
        return np.concatenate([x.reshape(count, math.prod(x.shape[1:])) for x in blocks], axis=1)
