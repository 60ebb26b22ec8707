"""The environment that a command works in: what the user names, over what a run's files say."""

import json
import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

import typer

from fastrl._util.text import printable
from fastrl.experiments._config import Config

EnvArgs = Annotated[
    list[str] | None, typer.Option("--env-arg", metavar="NAME=VALUE", help="An argument of the environment.")
]
Wrappers = Annotated[
    list[str] | None,
    typer.Option("--wrapper", metavar="NAME", help="A wrapper of Gymnasium's, or module.name for your own."),
]


class EnvOptions(TypedDict):
    env_kwargs: dict[str, Any]
    wrappers: Sequence[Any]


def env_options(
    env: str, env_args: list[str] | None, wrappers: list[str] | None, kwargs: dict[str, Any], recorded: object
) -> EnvOptions:
    """The user's arguments go over the `kwargs` of a run, and their wrappers replace those `recorded`."""
    if ":" in env or wrappers:  # finds a module in the current folder, as `python -m fastrl` does
        sys.path.append(os.getcwd())
    chosen: Sequence[Any] = wrappers or ()
    if recorded:
        from fastrl.agents._envs.wrappers import recorded_wrappers  # loads Gymnasium

        chosen = recorded_wrappers(recorded, wrappers)
    return {"env_kwargs": kwargs | dict(map(_env_argument, env_args or [])), "wrappers": chosen}


def recorded_kwargs(config: Config, env_args: list[str] | None) -> dict[str, Any]:
    """Of an object among them, the file has only a description, which must not pass for its value."""
    if "env_kwargs" not in config.unrecorded:
        return config.env_kwargs
    if missing := config.env_kwargs.keys() - dict(map(_env_argument, env_args or [])).keys():
        raise ValueError(
            f"{printable(str(config.path))} could not hold all of the run's env_kwargs. Give each with "
            f"--env-arg, or use Python: {printable(', '.join(sorted(missing))):.200}."
        )
    return {}


def _env_argument(text: str) -> tuple[str, Any]:
    """A value that reads as JSON, or as Python's True, False or None, is that value. Any other is text."""
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise ValueError(f"--env-arg must look like NAME=VALUE, got {text!r}.")
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except (RecursionError, ValueError):
        return name, value
