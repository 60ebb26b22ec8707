"""`fastrl train`. Its options are made from the fields of each algorithm's settings."""

import json
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from fastrl.agents import A2CSettings, DQNSettings, Interrupted, PPOSettings, Result, train
from fastrl.agents._checkpoint import Saved
from fastrl.cli._options import given, with_options
from fastrl.cli._output import aside, print_json, user_errors, waiting_bar
from fastrl.cli._runs import latest_folder, new_folder

AnySettings = DQNSettings | PPOSettings | A2CSettings
_ALGORITHMS: dict[type[AnySettings], str] = {
    DQNSettings: "Double Dueling DQN, for discrete actions.",
    PPOSettings: "PPO, for discrete or continuous actions.",
    A2CSettings: "A2C, for discrete or continuous actions.",
}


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
            changes = given(options)
            env_kwargs = dict(map(_env_argument, env_arg or []))
            if resume:  # what the command leaves out stays as it was
                out = out or latest_folder(f"{kind.algorithm}-{env}")
                kept, kept_kwargs = _saved_options(out, kind)
                kept |= kind.presets.get(preset or "", {})
                changes, env_kwargs = kept | changes, kept_kwargs | env_kwargs
            settings = kind.preset("default" if preset is None else preset, **changes)
            result, interrupted = _train(env, settings, env_kwargs, out, resume)
        _show(result, env, settings, interrupted=interrupted, as_json=as_json)
        if interrupted:
            raise typer.Exit(130)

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
        stack.enter_context(aside())
        out = out or stack.enter_context(new_folder(f"{settings.algorithm}-{env}"))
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
