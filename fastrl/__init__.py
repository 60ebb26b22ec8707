"""The data path of reinforcement learning, at the speed of the hardware.

Names load on first use, so `import fastrl` costs next to nothing and brings in none of torch, Numba and
Gymnasium.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastrl._version import __version__ as __version__

if TYPE_CHECKING:
    from fastrl._config import show_config as show_config

_SUBMODULES = ("agents", "distance", "envs", "integrations", "levels", "optical", "parallel")
_HOMES = {
    "CFRBuffer": "buffers.cfr",
    "ReplayBuffer": "buffers.replay",
    "RingBuffer": "buffers.ring",
    "RolloutBuffer": "buffers.single_rollout",
    "VectorRolloutBuffer": "buffers.rollout",
    "gae": "returns",
    "make_vec": "envs",
    "q_targets": "targets",
    "regret_matching": "targets",
    "show_config": "_config",
    "vtrace": "returns",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"fastrl.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastrl' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"fastrl.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBMODULES, "__version__"])
