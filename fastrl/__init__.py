"""The data path of reinforcement learning, at the speed of the hardware.

Names load on first use, so `import fastrl` costs next to nothing and brings in none of torch, Numba and
Gymnasium.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastrl._version import __version__ as __version__

if TYPE_CHECKING:
    from fastrl import agents as agents
    from fastrl import distance as distance
    from fastrl import envs as envs
    from fastrl import experiments as experiments
    from fastrl import integrations as integrations
    from fastrl import levels as levels
    from fastrl import optical as optical
    from fastrl import parallel as parallel
    from fastrl._config import show_config as show_config
    from fastrl.buffers.cfr import CFRBuffer as CFRBuffer
    from fastrl.buffers.hindsight import HindsightReplayBuffer as HindsightReplayBuffer
    from fastrl.buffers.replay import PrioritizedReplayBuffer as PrioritizedReplayBuffer
    from fastrl.buffers.replay import ReplayBuffer as ReplayBuffer
    from fastrl.buffers.ring import RingBuffer as RingBuffer
    from fastrl.buffers.rollout import VectorRolloutBuffer as VectorRolloutBuffer
    from fastrl.buffers.sequence import SequenceBuffer as SequenceBuffer
    from fastrl.buffers.single_rollout import RolloutBuffer as RolloutBuffer
    from fastrl.envs._make import make_vec as make_vec
    from fastrl.returns import gae as gae
    from fastrl.returns import retrace as retrace
    from fastrl.returns import vtrace as vtrace
    from fastrl.targets import categorical_targets as categorical_targets
    from fastrl.targets import q_targets as q_targets
    from fastrl.targets import quantile_targets as quantile_targets
    from fastrl.targets import regret_matching as regret_matching
    from fastrl.targets import soft_targets as soft_targets

_SUBMODULES = ("agents", "distance", "envs", "experiments", "integrations", "levels", "optical", "parallel")
_HOMES = {
    "CFRBuffer": "buffers.cfr",
    "HindsightReplayBuffer": "buffers.hindsight",
    "PrioritizedReplayBuffer": "buffers.replay",
    "ReplayBuffer": "buffers.replay",
    "RingBuffer": "buffers.ring",
    "RolloutBuffer": "buffers.single_rollout",
    "SequenceBuffer": "buffers.sequence",
    "VectorRolloutBuffer": "buffers.rollout",
    "categorical_targets": "targets",
    "gae": "returns",
    "make_vec": "envs._make",
    "q_targets": "targets",
    "quantile_targets": "targets",
    "regret_matching": "targets",
    "retrace": "returns",
    "show_config": "_config",
    "soft_targets": "targets",
    "vtrace": "returns",
}
__all__ = list(_HOMES)


def _load(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"fastrl.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastrl' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"fastrl.{_HOMES[name]}"), name)
    return value


if not TYPE_CHECKING:  # a type checker would take it to provide any name
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBMODULES, "__version__"])
