"""Running a built-in network without torch: convolutions in NumPy, then the compiled MLPs."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastrl.agents._nn.architecture import Architecture, Head
from fastrl.agents._nn.arrays import Array, Weights

_DUELING = Head.DUELING


class CompiledNetwork:
    """Reads `weights` in place, so it follows them while they train."""

    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        self._architecture = architecture
        self._weights = weights
        self._mlps = [mlp.compile(weights) for mlp in architecture.mlps]

    def __call__(self, obs: Array) -> Array:
        """(B, A) logits, means or Q-values. Leaves out a dueling head, which shifts all actions alike."""
        architecture = self._architecture
        x = self._mlps[0].forward(self._features(obs) if architecture.images else obs)
        if architecture.per_candidate:
            return x.reshape(obs.shape[:2])
        return x[:, :-1] if architecture.head is _DUELING else x

    def values(self, obs: Array) -> Array:
        """(B,), for an "mlp" with a critic."""
        return self._mlps[1].forward(obs)[:, 0]

    def _features(self, obs: Array) -> Array:
        architecture = self._architecture
        lead = count, _ = len(obs), architecture.frame_stack
        obs = obs.reshape(*lead, architecture.observations.columns[-1].stop).astype(np.float32, copy=False)
        blocks = []
        for index, image in enumerate(architecture.images):
            x = obs[:, :, image.columns].reshape(*lead, *image.shape).transpose(image.axes)
            x = x.reshape(count, *image.input_shape) * image.scale
            for layer, (_, side, stride) in enumerate(image.layers):
                weight, bias = (self._weights[f"images.{index}.{layer}.{n}"] for n in ("weight", "bias"))
                windows = sliding_window_view(x, (side, side), (2, 3))[:, :, ::stride, ::stride]
                x = np.tensordot(windows, weight, ((1, 4, 5), (1, 2, 3))) + bias
                x = np.maximum(x, 0).transpose(0, 3, 1, 2)
            blocks.append(x)
        blocks += [obs[:, :, columns] for columns in architecture.other_columns]
        return np.concatenate([x.reshape(count, math.prod(x.shape[1:])) for x in blocks], axis=1)
