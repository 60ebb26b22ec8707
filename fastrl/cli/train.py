"""`fastrl train`. Its options are made from the fields of each algorithm's settings."""

import json
import math
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.progress import Progress

from fastrl.agents import Result, train
from fastrl.agents._algorithms import ALGORITHMS
from fastrl.agents._run.settings import Settings
from fastrl.cli._options import overrides, with_options
from fastrl.cli._output import user_errors
from fastrl.cli._runs import AsJson, Out, Resume, finish, log, run_in_folder, saved_run


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(group, name="train", help="Train an agent on a Gymnasium environment.")
    for name, algorithm in ALGORITHMS.items():
        group.command(name, help=algorithm.summary)(_command(algorithm.settings))


def _command(kind: type[Settings]) -> Callable[..., None]:
    presets = f"Settings to start from: {', '.join(kind.presets)}."

    def command(
        env: Annotated[str, typer.Argument(metavar="ENV", help="A Gymnasium id, or module:id for your own.")],
        out: Out = None,
        resume: Resume = False,
        preset: Annotated[str | None, typer.Option(help=presets)] = None,
        env_arg: Annotated[
            list[str] | None, typer.Option(metavar="NAME=VALUE", help="An argument of the environment.")
        ] = None,
        wrapper: Annotated[
            list[str] | None,
            typer.Option(metavar="NAME", help="A wrapper of Gymnasium's, or module.name for your own."),
        ] = None,
        as_json: AsJson = False,
        **options: Any,
    ) -> None:
        def work(out: Path, bar: Progress) -> Result:
            show = _show_progress(bar, settings)
            return train(
                env,
                settings,
                env_kwargs=env_kwargs,
                wrappers=wrappers,
                out=out,
                resume=resume,
                on_progress=show,
            )

        from fastrl.agents._envs.wrappers import recorded_wrappers  # loads Gymnasium

        with user_errors():
            changes = overrides(options)
            env_kwargs = dict(map(_env_argument, env_arg or []))
            wrappers: Sequence[Any] = wrapper or ()
            if resume:  # what the command leaves out stays as it was
                saved = saved_run(kind.algorithm, env, out)
                out, changes = saved.out, saved.settings | kind.presets.get(preset or "", {}) | changes
                env_kwargs = saved.task.get("env_kwargs", {}) | env_kwargs
                wrappers = recorded_wrappers(saved.task["wrappers"], wrapper)
                del saved
            settings = kind.preset("default" if preset is None else preset, **changes)
            if ":" in env or wrapper:  # finds a module in the current folder, as `python -m fastrl` does
                sys.path.append(os.getcwd())
            result, status = run_in_folder(kind.algorithm, env, out, work)
        summary = _json(result, env, settings) if as_json else _text(result, bool(status))
        finish(summary, result.out, status=status, resumable=settings.checkpoint_every > 0)

    return with_options(command, kind)


def _env_argument(text: str) -> tuple[str, Any]:
    """A value that reads as JSON, or as Python's True, False or None, is that value. Any other is text."""
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise ValueError(f"--env-arg must look like NAME=VALUE, got {text!r}.")
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except (RecursionError, ValueError):
        return name, value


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


def _json(result: Result, env: str, settings: Settings) -> dict[str, Any]:
    fields = {name: getattr(result, name) for name in ("learner", "steps", "seconds", "eval_return")}
    return {"algorithm": settings.algorithm, "env": env, "seed": settings.seed, **fields}


def _text(result: Result, interrupted: bool) -> list[str]:
    ending = "Interrupted after" if interrupted else "Trained for"
    lines = [f"{ending} {result.steps:,} steps in {result.seconds:.1f} s with the {result.learner} learner."]
    if not math.isnan(mean := result.eval_return):
        lines.append(f"eval_return: {mean:.1f}, the mean of 20 fresh episodes under the saved policy")
    return lines
