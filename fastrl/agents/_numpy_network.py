"""The forward pass of a built-in network in NumPy, which for a few rows is several times as fast as torch."""

import numpy as np

from fastrl.agents._architecture import Architecture, Weights
from fastrl.agents._spaces import Array


class NumpyNetwork:
    """Reads `weights` in place, so it follows them while they train."""

    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        self._stacks = {
            name: [
                (weights[f"{name}.{i}.weight"].T, weights[f"{name}.{i}.bias"]) for i in range(len(widths) - 1)
            ]
            for name, widths in architecture.stacks().items()
        }
        self._relu = architecture.activation == "relu"
        self._outputs = architecture.actions.size
        self._per_candidate = architecture.kind == "candidates"

    def scores(self, rows: Array) -> Array:
        """(B, A). Leaves out a dueling head, which shifts all actions alike and so changes no choice."""
        x = self._forward("scores", rows)
        return x.reshape(rows.shape[:2]) if self._per_candidate else x[:, : self._outputs]

    def values(self, rows: Array) -> Array:
        """(B,), for an "mlp" with a critic."""
        return self._forward("value", rows)[:, 0]

    def _forward(self, stack: str, rows: Array) -> Array:
        *hidden, last = layers = self._stacks[stack]
        x = rows.reshape(-1, len(layers[0][0]))
        for weight, bias in hidden:
            x = x.dot(weight) + bias
            x = np.maximum(x, 0) if self._relu else np.tanh(x)
        return x.dot(last[0]) + last[1]
