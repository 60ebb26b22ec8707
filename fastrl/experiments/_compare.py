"""`compare`: from folders to the groups of runs in them, and each group's figures."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastrl._core.checks import as_iterable
from fastrl._util.files import StrPath, as_path
from fastrl._util.statistics import iqm_and_interval
from fastrl._util.text import printable
from fastrl.agents._run.folder import METRICS, SETTINGS, Row
from fastrl.experiments._comparison import Comparison, Summary, shown
from fastrl.experiments._config import Config, NotAnAgentError, read_config
from fastrl.experiments._records import read_metrics, read_result
from fastrl.experiments._seed_folder import seed_folder

_MAX_DEPTH = 3  # of a run below a folder that is named


@dataclass(frozen=True)
class _Group:
    """Runs that differ in their seeds alone. `planned` also counts those that have yet to start."""

    folder: Path
    config: Config
    runs: list[Config]
    planned: int = 1


def compare(folders: StrPath | Iterable[StrPath]) -> Comparison:
    """Compare runs by the interquartile mean of their returns. Only their text files are read.

    Args:
        folders: Each holds a run, or runs that differ only in their seeds, and becomes a row. Any other
            folder stands for the folders in it.

    Example:
        >>> import tempfile
        >>> from fastrl.agents import PPOSettings, train
        >>> with tempfile.TemporaryDirectory() as runs:
        ...     for lam in (0.8, 0.9):
        ...         settings = PPOSettings(steps=64, evaluations=1, lam=lam)
        ...         _ = train("CartPole-v1", settings, out=f"{runs}/{lam}")
        ...     [row.differences for row in compare([runs]).rows]
        [{'lam': 0.8}, {'lam': 0.9}]
    """
    if isinstance(folders, str | Path):
        folders = [folders]
    groups: dict[Path, _Group] = {}
    for folder in as_iterable("folders", folders, "a list of folders"):
        folder = as_path("each of folders", folder)
        if not folder.is_dir():
            raise FileNotFoundError(f"Each of folders must be a folder of runs, got {str(folder)!r:.300}.")
        if not (found := list(_groups(folder, _MAX_DEPTH))):
            raise FileNotFoundError(
                f"{printable(str(folder))}: this folder holds no run: it has no {SETTINGS}."
            )
        for group in found:
            groups.setdefault(group.folder.resolve(), group)
    if not groups:
        raise ValueError("folders must name at least one folder, got none.")
    by_env: dict[str, list[_Group]] = {}
    for group in groups.values():
        by_env.setdefault(_environment(group.config), []).append(group)
    return Comparison([row for env, rivals in by_env.items() for row in _summaries(env, rivals)])


def _groups(folder: Path, depth: int) -> Iterator[_Group]:
    if (folder / SETTINGS).exists():
        config = read_config(folder)
        if config.seeds is None:
            yield _Group(folder, config, [config])
        else:
            folders = (seed_folder(folder, seed) for seed in config.seeds)
            runs = [read_config(each) for each in folders if (each / METRICS).exists()]
            yield _Group(folder, config, runs, len(config.seeds))
        return
    found: list[_Group] = []
    for inner in sorted(folder.iterdir()) if depth else ():
        with suppress(NotAnAgentError):
            if inner.is_dir() and not inner.name.startswith("."):
                found += _groups(inner, depth - 1)
    runs = [
        each.config for each in found if each.config.path.parent.parent == folder and not each.config.seeds
    ]
    seeds = {run.all_settings()["seed"] for run in runs}
    kinds = {shown([_environment(run), _settings(run) | {"seed": None}]) for run in runs}
    if len(kinds) == 1 and len(seeds) == len(found) > 1:
        found = [_Group(folder, runs[0], runs, len(runs))]
    yield from found


def _environment(config: Config) -> str:
    """Returns are comparable where this is the same."""
    from fastrl.envs._make import without_vector_options  # loads Gymnasium

    parts = [
        f"{name}={shown(value)}" for name, value in sorted(without_vector_options(config.env_kwargs).items())
    ]
    parts += [name.removeprefix("gymnasium.wrappers.") for name in config.wrappers]
    parts += ["an object"] * ("env" in config.unrecorded)
    return f"{config.env} ({', '.join(parts)})" if parts else str(config.env)


def _settings(config: Config) -> dict[str, Any]:
    own = {
        name: "given" if name in config.unrecorded else None for name in ("network", "start_from", "eval_env")
    }
    return {"algorithm": config.algorithm} | dict(sorted(config.all_settings().items())) | own


def _summaries(env: str, rivals: list[_Group]) -> Iterator[Summary]:
    settings = [_settings(group.config) for group in rivals]
    for group, own in zip(rivals, settings, strict=True):
        del own["algorithm"]
        if group.planned > 1 or group.config.seeds:
            del own["seed"]
    for group, own in zip(rivals, settings, strict=True):
        differences = {k: v for k, v in own.items() if any(other.get(k, v) != v for other in settings)}
        yield _summary(env, group, differences)


def _summary(env: str, group: _Group, differences: dict[str, Any]) -> Summary:
    folders = [run.path.parent for run in group.runs]
    steps = group.config.all_settings()["steps"]  # a seed that finished before more were asked for has not
    results = [
        read_result(run.path.parent) if run.all_settings()["steps"] == steps else None for run in group.runs
    ]
    note = ""
    if finished := [(folder, result) for folder, result in zip(folders, results, strict=True) if result]:
        metrics = [read_metrics(folder) for folder, _ in finished]
        figures = [result for _, result in finished]
        if left_out := group.planned - len(finished):
            note = f"{left_out} of {group.planned} runs have not finished, and are left out."
    else:
        metrics = [rows for rows in map(read_metrics, folders) if rows]
        figures = [rows[-1] | {"eval_return": _best_evaluation(rows)} for rows in metrics]
        note = "No final evaluation is stored. The best one during training stands in, which flatters."
    returns = [each["eval_return"] for each in figures if not math.isnan(each["eval_return"])]
    iqm, ci95 = iqm_and_interval(returns)
    if not returns:
        note = "No evaluation is stored."
    medians = [float(np.median([each[key] for each in figures] or [0])) for key in ("steps", "seconds")]
    name, algorithm = str(group.folder), group.config.algorithm
    return Summary(
        name,
        env,
        algorithm,
        returns,
        iqm,
        ci95,
        round(medians[0]),
        medians[1],
        differences,
        note,
        metrics,
    )


def _best_evaluation(rows: list[Row]) -> float:
    return max((row["eval_return"] for row in rows if not math.isnan(row["eval_return"])), default=math.nan)
