"""A run's checkpoint: a buffer's file, and a state file that holds all else and names that buffer.

Each save writes its buffer under a new name and then replaces the state file, which switches both at once.
"""

import hashlib
import json
import math
import os
import re
import time
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fastrl._util.tensor_files import Arrays, Description, TensorFormat, blaming, read_tensors, write_tensors
from fastrl.agents._nn.arrays import section, uncompiled
from fastrl.agents._run.fields import RunSettings

FOLDER, STATE = "checkpoint", "state.safetensors"
MAY_CHANGE = (
    "steps",
    "iterations",
    "max_histories",
    "checkpoint_every",
    "learner",
    "device",
    "threads",
    "workers",
)
_BUFFER = re.compile(r"buffer-[0-9a-f]{8}\.npz")
_PARTIAL = re.compile(r"\..*\.partial")  # left by a process that was killed while saving
_LONGEST_TEXT = 1 << 16  # of a value in the task; a longer one is known by its hash
_SMALL_BUFFER = 1 << 20  # bytes

State = dict[str, Any]  # of arrays, and of values that JSON holds


def _sum_metrics(content: tuple[Description, Arrays]) -> tuple[Description, Arrays]:
    """Version 1 listed the episodes and updates since the last row, and ended no rollout or update midway.

    It had fewer metrics too. Those that were added stay unknown until the first whole row after resuming.
    Its Deep CFR had neither shards nor matches.
    """
    description, arrays = content
    if description["algorithm"] == "cfr":
        description["values"] |= {"memory.shards": 0, "learner.earlier_iteration": 0}
        rows = arrays["run.metrics"].reshape(-1, 7)
        arrays["run.metrics"] = np.pad(rows, [(0, 0), (0, 4)], constant_values=math.nan)
    if "run.new_episodes" in arrays:
        is_dqn = description["algorithm"] == "dqn"
        metrics, added = (
            (2, ["mean_q"]) if is_dqn else (3, ["approx_kl", "clip_fraction", "explained_variance"])
        )
        for row in description["values"]["run.metrics"]:
            row |= dict.fromkeys(added, math.nan)
        episodes = arrays.pop("run.new_episodes").reshape(-1, 3)[:, 1:]
        updates = arrays.pop("run.new_updates").reshape(-1, metrics)
        updates = np.pad(updates, ((0, 0), (0, len(added))), constant_values=math.nan)
        for name, listed in {"run.episode_sums": episodes, "run.update_sums": updates}.items():
            arrays[name] = np.array([len(listed), *listed.sum(0)])
        description["values"] |= {"memory.updates_due": 0, "memory.learning_rate": 0.0, "memory.beta": 1.0}
        description["values"] |= {"memory.filling": False, "memory.used": 0}
    return content


FORMAT = TensorFormat("checkpoint", [_sum_metrics])


class Stateful(Protocol):
    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class Memory(Stateful, Protocol):
    """What a loop keeps of its experience. `state` leaves out the buffer."""

    buffer: Any


class Saved:
    """The checkpoint in a run's folder, read and verified but for its buffer."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.path = out / FOLDER / STATE
        if not self.path.is_file():
            raise FileNotFoundError(f"Cannot resume: there is no checkpoint at {str(self.path)!r}.")
        description, arrays = read_tensors(self.path, FORMAT)
        with blaming(self.path, "checkpoint"):
            self.algorithm = str(description["algorithm"])
            self.settings, self.task = dict(description["settings"]), dict(description["task"])
            if isinstance(shapes := self.task.get("network"), dict):
                self.task["network"] = uncompiled(shapes)
            self.task.setdefault("wrappers", [])
            self.state: State = description["values"] | arrays
            self.steps = int(self.state["run.steps"])
            if not _BUFFER.fullmatch(description["buffer"]):
                raise ValueError("it names no buffer file.")
            self.buffer_path: Path = self.path.with_name(description["buffer"])

    def check_algorithm(self, algorithm: str) -> None:
        self._check_same({"algorithm": self.algorithm}, {"algorithm": algorithm})

    def check_fits(self, settings: RunSettings, task: Mapping[str, Any]) -> None:
        """Refuse to go on with another run than the one that was saved."""
        self.check_algorithm(settings.algorithm)
        self._check_same(self.task, dict([next(iter(task.items()))]))  # its name explains all that differs
        defaults = {setting.name: setting.default for setting in fields(settings)}  # of any added since
        fixed = {name: value for name, value in asdict(settings).items() if name not in MAY_CHANGE}
        self._check_same(defaults | self.settings, fixed)
        self._check_same(self.task, task)
        length = getattr(settings, settings._length)
        if length != self.settings.get(settings._length) and length < self.steps:
            raise ValueError(
                f"{settings._length} must be at least the {self.steps} that {str(self.out)!r} has done, "
                f"got {length}."
            )

    def _check_same(self, saved: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        saved, given = _as_json(saved), _as_json(given)
        differences = [
            f"{name} {saved.get(name)!r:.200}, not {value!r:.200}"
            for name, value in given.items()
            if json.dumps(saved.get(name), sort_keys=True) != json.dumps(value, sort_keys=True)
        ]
        if differences:
            raise ValueError(f"Cannot resume {str(self.out)!r}: that run has {'; '.join(differences)}.")


class Checkpoints:
    """Saves and restores a run's parts.

    Args:
        task: All that must stay the same besides the settings. The environment or game comes first.
    """

    def __init__(
        self,
        out: Path,
        settings: RunSettings,
        task: Mapping[str, Any],
        progress: Stateful,
        learner: Stateful,
        memory: Memory,
    ) -> None:
        self._folder = out / FOLDER
        self._settings = settings
        self._task = _as_json(task)
        self._memory = memory
        self._parts = {"memory.": memory, "run.": progress, "learner.": learner}

    def save(self) -> float:
        """Returns the seconds that went into writing the buffer, or 0 if that is small."""
        state = {
            prefix + name: value
            for prefix, part in self._parts.items()
            for name, value in part.state().items()
        }
        arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
        buffer = f"buffer-{os.urandom(4).hex()}.npz"
        description = {
            "algorithm": self._settings.algorithm,
            "settings": asdict(self._settings),
            "task": self._task,
            "buffer": buffer,
            "values": {name: value for name, value in state.items() if name not in arrays},
        }
        self._folder.mkdir(exist_ok=True)
        start = time.perf_counter()
        self._memory.buffer.save(self._folder / buffer)
        seconds = time.perf_counter() - start
        write_tensors(self._folder / STATE, FORMAT, description, arrays)
        self._remove_all_but(buffer)
        return seconds if (self._folder / buffer).stat().st_size > _SMALL_BUFFER else 0

    def restore(self, saved: Saved) -> None:
        saved.check_fits(self._settings, self._task)
        if not saved.buffer_path.is_file():
            raise FileNotFoundError(f"Cannot resume: the checkpoint lacks {str(saved.buffer_path)!r}.")
        self._memory.buffer = type(self._memory.buffer).load(saved.buffer_path)
        with blaming(saved.path, "checkpoint"):
            for prefix, part in self._parts.items():
                part.restore(section(prefix, saved.state))
        self._remove_all_but(saved.buffer_path.name)

    def _remove_all_but(self, buffer: str) -> None:
        for path in self._folder.iterdir():
            if path.name != buffer and (_BUFFER.fullmatch(path.name) or _PARTIAL.fullmatch(path.name)):
                path.unlink()


def _as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """An object that JSON cannot hold is known by its type, as its `repr` may differ in each process."""

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return os.fspath(value) if isinstance(value, Path) else f"<{type(value).__name__}>"

    def short(value: object, depth: int) -> object:
        if depth and isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return {key: short(item, depth - 1) for key, item in value.items()}
        text = json.dumps(value, default=plain, skipkeys=True)
        if len(text) > _LONGEST_TEXT:
            return f"<SHA-256 {hashlib.sha256(text.encode()).hexdigest()}>"
        return json.loads(text)

    return {name: short(value, 1) for name, value in values.items()}
