"""The statistics that normalise a network's observations, and their place among its weights."""

from collections.abc import Mapping

import numpy as np

from fastrl._core.algorithms.normalizer import Normalizer
from fastrl._core.checks import as_int, check_shape, refuse_values
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Array, Weights

STATISTICS = ("observations.mean", "observations.variance", "observations.count")


class ObsNormalizer(Normalizer):
    def state(self) -> Weights:
        arrays = self.mean.copy(), self.variance.copy(), np.array([self.count], np.int64)
        return dict(zip(STATISTICS, arrays, strict=True))

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, own in self.state().items():
            check_shape(name, state[name], own.shape)
            refuse_values(name, state[name], ~np.isfinite(state[name]), "finite numbers")
        mean, variance, count = (state[name] for name in STATISTICS)
        refuse_values(STATISTICS[1], variance, variance < 0, "no negative numbers")
        self.assign(mean, variance, as_int(STATISTICS[2], count.item(), 0, 1 << 62))


def statistics_of(normalizer: ObsNormalizer | None) -> Weights:
    return {} if normalizer is None else normalizer.state()


def make_normalizer(architecture: Architecture, weights: Weights | None = None) -> ObsNormalizer | None:
    """A fresh one, or one with a policy's statistics; None if the architecture normalises nothing.

    Its columns are those of one flattened observation, or of one candidate, so frames and candidates share
    their statistics. One-hot columns pass unchanged, and so do the bytes that convolutions scale themselves.
    """
    if not architecture.normalized:
        return None
    encoder = architecture.observations
    adapts = np.zeros(encoder.columns[-1].stop, bool)
    images = [image.columns for image in architecture.images]
    for (_, leaf), columns in zip(encoder.leaves, encoder.columns, strict=True):
        adapts[columns] = leaf.bounds is None and not (leaf.dtype == np.uint8 and columns in images)
    if not adapts.any():
        return None
    normalizer = ObsNormalizer(adapts[: encoder.shape[1]] if architecture.per_candidate else adapts)
    if weights is not None:
        normalizer.restore(weights)
    return normalizer
