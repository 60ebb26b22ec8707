"""Which learner runs a network."""

import math
import os

from fastrl._core.cores import usable_cores
from fastrl.agents._architecture import Architecture
from fastrl.agents._settings import A2CSettings, DQNSettings, PPOSettings, Settings

SMALL_NETWORK = 300_000  # weights; below this, waking torch's threads costs more than they save

# An update's cost, in units of what either learner spends on one weight for one row. docs/native.md has the
# measurements that these were fitted to.
_NATIVE_PER_WEIGHT, _TORCH_PER_WEIGHT, _TORCH_PER_UPDATE = 10, 60, 5_600_000
_THREAD_SCALING = 0.7  # n threads make torch n ** this times as fast


def picks_native(settings: Settings, architecture: Architecture) -> bool:
    if architecture.kind == "custom":
        obstacle = "your own module as network"
    elif architecture.kind == "cnn":
        obstacle = "architecture 'cnn'"
    elif settings.device not in ("cpu", "cpu:0"):
        obstacle = f"device {settings.device!r}"
    elif settings.learner == "auto":
        return _native_is_faster(settings, architecture)
    else:
        return settings.learner == "native"
    if settings.learner == "native":
        raise ValueError(
            f"learner 'native' runs the networks 'mlp' and 'candidates' on the CPU, got {obstacle}. "
            "Use learner 'auto' or 'torch'."
        )
    return False


def _native_is_faster(settings: Settings, architecture: Architecture) -> bool:
    weights = sum(map(math.prod, architecture.shapes().values()))
    rows = architecture.actions.size if architecture.kind == "candidates" else 1
    if isinstance(settings, A2CSettings):
        rows *= settings.rollout_steps * settings.num_envs
    elif isinstance(settings, DQNSettings | PPOSettings):
        rows *= settings.batch_size
    threads = min(settings.threads, usable_cores()) or (1 if weights < SMALL_NETWORK else _torchs_threads())
    in_torch = weights * (rows + _TORCH_PER_WEIGHT) * 100 // round(100 * threads**_THREAD_SCALING)
    return weights * (rows + _NATIVE_PER_WEIGHT) <= in_torch + _TORCH_PER_UPDATE


def _torchs_threads() -> int:
    """About how many torch would take, without importing it."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(asked) if asked.isdecimal() else 0, usable_cores()) or usable_cores()
