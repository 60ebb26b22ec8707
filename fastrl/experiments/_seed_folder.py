"""The folder of `train_seeds`: a settings.json that lists the seeds, and a run's folder for each."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastrl._util.files import atomic_write
from fastrl.agents import Policy, Result
from fastrl.agents._nn.policy_file import FILE_NAME
from fastrl.agents._run import checkpoint
from fastrl.agents._run.folder import METRICS, RESULT, SETTINGS, check_unused, write_settings
from fastrl.agents._run.settings import Settings
from fastrl.experiments._config import Config, read_config
from fastrl.experiments._records import read_metrics, read_result

if TYPE_CHECKING:
    from torch import nn


def seed_folder(out: Path, seed: int) -> Path:
    return out / f"seed-{seed}"


class SeedsFolder:
    """Its owner holds the folder's lock.

    Attributes:
        saved: What is to be resumed.
    """

    def __init__(self, out: Path, seeds: list[int], algorithm: str, resume: bool) -> None:
        self._out, self._seeds = out, seeds
        self.saved: Config | None = None
        if not resume:
            for folder in [out, *(seed_folder(out, seed) for seed in seeds)]:
                check_unused(folder)
        elif (saved := read_config(out, algorithm)).seeds is None:
            raise ValueError(f"Cannot resume {str(out)!r} with seeds: it holds a single run.")
        else:
            self.saved = saved
        self._before = (out / SETTINGS).read_bytes() if (out / SETTINGS).exists() else None

    def start(self, settings: Settings, about: Mapping[str, Any]) -> None:
        """Refuse to go on with another experiment than the one that was saved. `about` names the task."""
        seeds = self._seeds
        if (saved := self.saved) is not None:
            theirs = vars(saved) | saved.all_settings()
            fixed = {k: v for k, v in asdict(settings).items() if k not in (*checkpoint.MAY_CHANGE, "seed")}
            if "env_kwargs" in about.get("unrecorded", ()):  # each seed's checkpoint compares them
                about = {**about, "env_kwargs": saved.env_kwargs}
            differences = [
                f"{name} {theirs[name]!r:.200}, not {value!r:.200}"
                for name, value in {**about, **fixed}.items()
                if _as_text(theirs[name]) != _as_text(value)
            ]
            if settings.steps < theirs["steps"]:
                differences.append(f"steps {theirs['steps']}, which may only grow, not {settings.steps}")
            if differences:
                raise ValueError(f"Cannot resume {str(self._out)!r}: its runs have {'; '.join(differences)}.")
            seeds = list(dict.fromkeys([*(saved.seeds or ()), *seeds]))
        about = {"algorithm": settings.algorithm, **about, "seeds": seeds, "settings": asdict(settings)}
        write_settings(self._out, about)

    def undo_start(self) -> None:
        if self._before is None:
            (self._out / SETTINGS).unlink(missing_ok=True)
        else:
            with atomic_write(self._out / SETTINGS) as file:
                file.write(self._before)

    def finished(self, seed: int, steps: int, network: nn.Module | None) -> Result | None:
        """The result of a seed that has nothing left to do."""
        folder = seed_folder(self._out, seed)
        if (result := read_result(folder)) is None or read_config(folder).settings.get("steps") != steps:
            return None
        return Result(
            Policy.load(folder, network=network), **result, metrics=read_metrics(folder), out=folder
        )

    def resumes(self, seed: int) -> bool:
        """Whether the seed goes on. One that was cut short without a checkpoint is cleared, to start anew."""
        folder = seed_folder(self._out, seed)
        if (folder / checkpoint.FOLDER / checkpoint.STATE).exists() or (folder / RESULT).exists():
            return True
        if self.saved is not None and seed in (self.saved.seeds or ()):
            for name in (FILE_NAME, "learning_curve.png", METRICS, SETTINGS):
                (folder / name).unlink(missing_ok=True)
        return False


def _as_text(value: object) -> str:
    """As settings.json has it."""
    return json.dumps(json.loads(json.dumps(value, default=repr, skipkeys=True)), sort_keys=True)
