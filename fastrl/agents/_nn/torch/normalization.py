"""A policy's frozen statistics as a torch module."""

import torch
from torch import Tensor, nn

from fastrl.agents._nn.arrays import Weights
from fastrl.agents._nn.normalization import ObsNormalizer


class Normalize(nn.Module):
    """What `Normalizer` computes, in the dtype of its buffers: float64, unless the module is converted."""

    mean: Tensor
    scale: Tensor
    limit: Tensor

    def __init__(self, normalizer: ObsNormalizer) -> None:
        super().__init__()
        self.statistics: Weights = normalizer.state()  # for `start_from`
        for name in ("mean", "scale", "limit"):
            self.register_buffer(name, torch.tensor(getattr(normalizer, name), device="cpu"))

    def forward(self, obs: Tensor) -> Tensor:
        rows = (obs.reshape(-1, self.mean.shape[0]) - self.mean) * self.scale
        return rows.clamp(-self.limit, self.limit).to(obs.dtype).reshape(obs.shape)


def with_normalization(normalizer: ObsNormalizer | None, module: nn.Module) -> nn.Module:
    return module if normalizer is None else nn.Sequential(Normalize(normalizer), module)


def without_normalization(module: nn.Module) -> tuple[Weights, nn.Module]:
    """The statistics and the module that `with_normalization` joined."""
    if isinstance(module, nn.Sequential) and len(module) == 2 and isinstance(module[0], Normalize):
        return module[0].statistics, module[1]
    return {}, module
