"""`fastrl train`. Its options are made from the fields of each algorithm's settings."""

import inspect
import itertools
import json
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any

import typer

from fastrl.agents import A2CSettings, DQNSettings, Interrupted, PPOSettings, Result, train
from fastrl.agents._checkpoint import Saved
from fastrl.cli._output import print_json, user_errors, waiting_bar

AnySettings = DQNSettings | PPOSettings | A2CSettings
_ALGORITHMS: dict[type[AnySettings], str] = {
    DQNSettings: "Double Dueling DQN, for discrete actions.",
    PPOSettings: "PPO, for discrete or continuous actions.",
    A2CSettings: "A2C, for discrete or continuous actions.",
}
_RUNS = Path("runs")
_WIDTHS = ("hidden", "value_hidden")


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(group, name="train", help="Train an agent on a Gymnasium environment.")
    for kind, text in _ALGORITHMS.items():
        group.command(kind.algorithm, help=text)(_command(kind))


def _command(kind: type[AnySettings]) -> Callable[..., None]:
    presets = f"Settings to start from: {', '.join(kind.presets)}."

    def command(
        env: Annotated[str, typer.Argument(metavar="ENV", help="A Gymnasium id, or module:id for your own.")],
        out: Annotated[
            Path | None, typer.Option(help="Folder for the run's files.", show_default="a new one in runs/")
        ] = None,
        resume: Annotated[
            bool, typer.Option("--resume", help="Go on with the run in --out, or the latest in runs/.")
        ] = False,
        preset: Annotated[str | None, typer.Option(help=presets)] = None,
        env_arg: Annotated[
            list[str] | None, typer.Option(metavar="NAME=VALUE", help="An argument of the environment.")
        ] = None,
        as_json: Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")] = False,
        **options: Any,
    ) -> None:
        with user_errors():
            changes = {name: value for name, value in options.items() if value is not None}
            changes |= {name: _widths(name, changes[name]) for name in _WIDTHS if name in changes}
            env_kwargs = dict(map(_env_argument, env_arg or []))
            if resume:  # what the command leaves out stays as it was
                out = out or _latest_folder(f"{kind.algorithm}-{env}")
                kept, kept_kwargs = _saved_options(out, kind)
                kept |= kind.presets.get(preset or "", {})
                changes, env_kwargs = kept | changes, kept_kwargs | env_kwargs
            settings = kind.preset("default" if preset is None else preset, **changes)
            result, interrupted = _train(env, settings, env_kwargs, out, resume)
        _show(result, env, settings, interrupted=interrupted, as_json=as_json)
        if interrupted:
            raise typer.Exit(130)

    *fixed, _ = inspect.signature(command).parameters.values()
    parameters = [*fixed, *map(_option, fields(kind))]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _option(setting: Field[Any]) -> inspect.Parameter:
    """An option that is None unless given, so that it overrides the preset only then."""
    default = setting.default
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    shown = "" if default is None else f"  [default: {default}]"
    metavar = "W,W,..." if setting.name in _WIDTHS else None
    option = typer.Option(help=setting.metadata["help"] + shown, metavar=metavar, show_default=False)
    kind = str if setting.name in _WIDTHS else float if default is None else type(default)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        setting.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _widths(name: str, text: str) -> list[int]:
    try:
        return [int(width) for width in text.strip("()[] ").replace(",", " ").split()]
    except ValueError:
        raise ValueError(
            f"{name} must be layer widths such as 64,64, or [] for none, got {text!r}."
        ) from None


def _env_argument(text: str) -> tuple[str, Any]:
    """A value that reads as JSON, or as Python's True, False or None, is that value. Any other is text."""
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise ValueError(f"--env-arg must look like NAME=VALUE, got {text!r}.")
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except (RecursionError, ValueError):
        return name, value


def _saved_options(out: Path, kind: type[AnySettings]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings and the environment's arguments of the run in `out`."""
    saved = Saved(out)
    saved.check_algorithm(kind.algorithm)
    return saved.settings, saved.task.get("env_kwargs", {})


def _train(
    env: str, settings: AnySettings, env_kwargs: dict[str, Any], out: Path | None, resume: bool
) -> tuple[Result, bool]:
    """The result, and whether Ctrl-C cut the run short."""
    if ":" in env:  # finds a module in the current folder, as `python -m fastrl` does
        sys.path.append(os.getcwd())
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # whatever an environment prints
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        out = out or stack.enter_context(_new_folder(f"{settings.algorithm}-{env}"))
        try:
            on_progress = stack.enter_context(_progress(settings))
            result = train(
                env, settings, env_kwargs=env_kwargs, out=out, resume=resume, on_progress=on_progress
            )
            return result, False
        except Interrupted as interrupt:
            return interrupt.result, True
        except FloatingPointError as error:
            stack.close()
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from None


def _stem(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)[:100]


def _latest_folder(name: str) -> Path:
    """Of the folders that `_new_folder` made for this name, the one that changed last."""
    pattern = re.compile(rf"{re.escape(_stem(name))}-\d+")
    folders = [path for path in _RUNS.glob("*") if pattern.fullmatch(path.name) and path.is_dir()]
    if not folders:
        raise FileNotFoundError(
            f"Cannot resume: there is no {_RUNS / _stem(name)}-N. Name the run with --out."
        )
    return max(folders, key=lambda path: path.stat().st_mtime_ns)


@contextmanager
def _new_folder(name: str) -> Iterator[Path]:
    """runs/NAME-1, or the next free number. It is removed again if the run never started."""
    made_runs = not _RUNS.exists()
    _RUNS.mkdir(exist_ok=True)
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (path := _RUNS / f"{_stem(name)}-{number}").mkdir()
            break
    try:
        yield path
    finally:
        with suppress(OSError):
            path.rmdir()
            if made_runs:
                _RUNS.rmdir()


@contextmanager
def _progress(settings: AnySettings) -> Iterator[Callable[[dict[str, float]], None]]:
    with waiting_bar() as bar:
        task = bar.add_task(settings.algorithm, total=settings.steps)

        def show(row: dict[str, float]) -> None:
            bar.update(task, completed=min(row["steps"], settings.steps))
            if not math.isnan(row["eval_return"]):
                bar.update(task, description=f"{settings.algorithm}, return {row['eval_return']:.1f}")
                if not bar.console.is_terminal:  # a log has no moving bar
                    print(f"{row['steps']:>12,} steps: return {row['eval_return']:.1f}", file=sys.stderr)
            bar.start()

        yield show


def _show(result: Result, env: str, settings: AnySettings, *, interrupted: bool, as_json: bool) -> None:
    if as_json:
        print_json(
            {
                "algorithm": settings.algorithm,
                "env": env,
                "seed": settings.seed,
                "learner": result.learner,
                "steps": result.steps,
                "seconds": result.seconds,
                "eval_return": result.eval_return,
                "interrupted": interrupted,
                "out": str(result.out),
            }
        )
        return
    ending = "Interrupted after" if interrupted else "Trained for"
    print(f"{ending} {result.steps:,} steps in {result.seconds:.1f} s with the {result.learner} learner.")
    if not math.isnan(result.eval_return):
        print(f"eval_return: {result.eval_return:.1f}, the mean of 20 fresh episodes under the saved policy")
    print(f"The policy, settings and metrics are in {result.out}")
    if interrupted and settings.checkpoint_every:
        print("To go on, repeat the command with --resume.")
