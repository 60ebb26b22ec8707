"""`fastrl train`. Its options are made from the fields of each algorithm's settings."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from rich.progress import Progress
from typer import Option

from fastrl._core.checks import as_int
from fastrl._util.files import as_path
from fastrl.agents import Result, train
from fastrl.agents._algorithms import ALGORITHMS
from fastrl.agents._run.folder import lists_seeds
from fastrl.agents._run.settings import Settings
from fastrl.agents._run.tuned import default_preset
from fastrl.cli._environment import EnvArgs, Wrappers, env_options, recorded_kwargs
from fastrl.cli._options import overrides, with_options
from fastrl.cli._output import user_errors
from fastrl.cli._runs import AsJson, Out, Resume, finish, latest_folder, log, run_in_folder, saved_run
from fastrl.cli._seeds import finish_seeds, run_json, show_seeds
from fastrl.experiments import SeedResults, train_seeds
from fastrl.experiments._config import MAX_SEEDS, Config, read_config

_SEEDS = "With --seeds"


class _Stored(NamedTuple):
    """What a file says of a run, and the command need not repeat."""

    settings: dict[str, Any]
    env_kwargs: dict[str, Any]
    wrappers: object = ()
    seeds: list[int] | None = None

    def under(self, other: "_Stored") -> "_Stored":
        settings, kwargs = self.settings | other.settings, self.env_kwargs | other.env_kwargs
        return _Stored(settings, kwargs, other.wrappers or self.wrappers, other.seeds or self.seeds)


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(group, name="train", help="Train an agent on a Gymnasium environment.")
    for name, algorithm in ALGORITHMS.items():
        group.command(name, help=algorithm.summary)(_command(algorithm.settings))


def _command(kind: type[Settings]) -> Callable[..., None]:
    presets, algorithm = f"Settings to start from: {', '.join(kind.presets)}.", kind.algorithm

    def command(
        env: Annotated[
            str | None, typer.Argument(metavar="ENV", help="A Gymnasium id, or module:id for your own.")
        ] = None,
        out: Out = None,
        resume: Resume = False,
        preset: Annotated[str | None, Option(help=presets)] = None,
        config: Annotated[
            str | None, Option(metavar="FILE", help="A run's settings.json to repeat. Options override it.")
        ] = None,
        env_args: EnvArgs = None,
        wrappers: Wrappers = None,
        seeds: Annotated[int | None, Option(help="Train this many seeds, from --seed up.")] = None,
        workers: Annotated[
            int | None, Option(help=f"{_SEEDS}: how many train at a time.", show_default="one for each core")
        ] = None,
        backend: Annotated[
            str | None, Option(help=f"{_SEEDS}: process, thread or ray.", show_default="process")
        ] = None,
        as_json: AsJson = False,
        **options: Any,
    ) -> None:
        def one(out: Path, bar: Progress) -> Result:
            show = _show_progress(bar, planned)
            return train(name, settings, out=out, resume=resume, on_progress=show, **task)

        def many(out: Path, bar: Progress) -> SeedResults:
            pool: dict[str, Any] = {"workers": workers, "backend": "process" if backend is None else backend}
            show = show_seeds(bar, planned, len(numbers))
            return train_seeds(
                name, settings, numbers, out=out, resume=resume, on_progress=show, **pool, **task
            )

        with user_errors():
            changes, stored = overrides(options), _Stored({}, {})
            if config is not None:
                file = read_config(as_path("--config", config), algorithm)
                env, stored = file.trusted_env("as ENV") if env is None else env, _from_config(file, env_args)
            if env is None:
                raise ValueError("Name the environment as ENV, such as CartPole-v1, or give --config.")
            name: str = env
            if resume:  # what the command leaves out stays as it was
                out = out or latest_folder(
                    f"{algorithm}-{name}", Path.is_dir if seeds is None else lists_seeds
                )
                stored = _saved(algorithm, name, out, env_args).under(stored)
            task = env_options(name, env_args, wrappers, stored.env_kwargs, stored.wrappers)
            values = stored.settings | kind.presets.get(preset or "", {}) | changes
            settings = kind.preset(default_preset(algorithm, name) if preset is None else preset, **values)
            planned = settings._tuned(name, stored.settings if resume else None)
            numbers = stored.seeds or []
            if seeds is not None or (numbers and settings.seed != stored.settings.get("seed", settings.seed)):
                count = len(numbers) if seeds is None else as_int("seeds", seeds, 1, MAX_SEEDS)
                numbers = list(range(settings.seed, settings.seed + count))
            if numbers:
                runs, status = run_in_folder(algorithm, name, out, many)
            elif workers is not None or backend is not None:
                raise ValueError(f"--{'backend' if workers is None else 'workers'} needs --seeds.")
            else:
                result, status = run_in_folder(algorithm, name, out, one)
        if numbers:
            return finish_seeds(runs, numbers, name, algorithm, status, as_json)
        summary = run_json(result, name, algorithm, settings.seed) if as_json else _text(result, bool(status))
        return finish(summary, result.out, status=status, resumable=settings.checkpoint_every > 0)

    return with_options(command, kind)


def _from_config(config: Config, env_args: list[str] | None) -> _Stored:
    if lacks := [name for name in ("network", "start_from", "eval_env") if name in config.unrecorded]:
        print(
            f"Warning: This run lacks the {' and '.join(lacks)} that Python gave that one.", file=sys.stderr
        )
    return _Stored(config.settings, recorded_kwargs(config, env_args), config.wrappers, config.seeds)


def _saved(algorithm: str, env: str, out: Path, env_args: list[str] | None) -> _Stored:
    if lists_seeds(out):
        config = read_config(out, algorithm)
        return _Stored(config.settings, recorded_kwargs(config, env_args), config.wrappers, config.seeds)
    saved = saved_run(algorithm, env, out)
    return _Stored(saved.settings, saved.task.get("env_kwargs", {}), saved.task["wrappers"])


def _show_progress(bar: Progress, settings: Settings) -> Callable[[dict[str, float]], None]:
    task = bar.add_task(settings.algorithm, total=settings.steps)

    def show(row: dict[str, float]) -> None:
        bar.update(task, completed=min(row["steps"], settings.steps))
        if not math.isnan(row["eval_return"]):
            bar.update(task, description=f"{settings.algorithm}, return {row['eval_return']:.1f}")
            if not bar.console.is_terminal:  # a log has no moving bar
                log(f"{row['steps']:>12,} steps: return {row['eval_return']:.1f}")
        bar.start()

    return show


def _text(result: Result, interrupted: bool) -> list[str]:
    ending = "Interrupted after" if interrupted else "Trained for"
    lines = [f"{ending} {result.steps:,} steps in {result.seconds:.1f} s with the {result.learner} learner."]
    if not math.isnan(mean := result.eval_return):
        lines.append(f"eval_return: {mean:.1f}, the mean of 20 fresh episodes under the saved policy")
    return lines
