"""A run's checkpoint: a buffer's file, and a state file that holds all else and names that buffer.

Each save writes its buffer under a new name and then replaces the state file, which switches both at once.
"""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fastrl._util.tensor_files import TensorFormat, blaming, read_tensors, write_tensors
from fastrl.agents._nn.arrays import section, uncompiled
from fastrl.agents._run.fields import RunSettings

FOLDER, STATE = "checkpoint", "state.safetensors"
FORMAT = TensorFormat("checkpoint")
MAY_CHANGE = ("steps", "iterations", "max_histories", "checkpoint_every", "learner", "device", "threads")
_BUFFER = re.compile(r"buffer-[0-9a-f]{8}\.npz")
_PARTIAL = re.compile(r"\..*\.partial")  # left by a process that was killed while saving

State = dict[str, Any]  # of arrays, and of values that JSON holds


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

    def save(self) -> None:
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
        self._memory.buffer.save(self._folder / buffer)
        write_tensors(self._folder / STATE, FORMAT, description, arrays)
        self._remove_all_but(buffer)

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

    return json.loads(json.dumps(values, default=plain, skipkeys=True))
