"""Sampling a policy's actions, as noise on its network's outputs."""

import numpy as np

from fastrl.agents._nn.architecture import LOG_STD_RANGE, Architecture, Head
from fastrl.agents._nn.arrays import Array, Weights


def with_noise(
    architecture: Architecture, weights: Weights, outputs: Array, rng: np.random.Generator
) -> Array:
    """Outputs whose best action is a sample of the head's distribution. A head without one gets no noise."""
    head = architecture.head
    if head is Head.GAUSSIAN:
        means, log_std = outputs, weights["log_std"]
    elif head is Head.SQUASHED:
        means, log_std = np.split(outputs, 2, axis=1)
        log_std = log_std.clip(*LOG_STD_RANGE)
    else:
        return outputs + rng.gumbel(size=outputs.shape) if head is Head.CATEGORICAL else outputs
    return means + np.exp(log_std) * rng.standard_normal(means.shape, np.float32)
