"""Command-line options that are made from the fields of a settings class."""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from typing import Annotated, Any

import typer

from fastrl.agents._run.fields import Default

_WIDTHS = ("hidden", "value_hidden")


def with_options(command: Callable[..., None], kind: Any) -> Callable[..., None]:
    """Give `command` an option for each field of `kind`, in place of its closing `**options`."""
    *fixed, _ = inspect.signature(command).parameters.values()
    parameters = [*fixed, *map(_option, fields(kind))]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def overrides(options: dict[str, Any]) -> dict[str, Any]:
    """The settings that the user named."""
    changes = {name: value for name, value in options.items() if value is not None}
    return changes | {name: _widths(name, changes[name]) for name in _WIDTHS if name in changes}


def _option(setting: Field[Any]) -> inspect.Parameter:
    """An option that is None unless given, so that it overrides the preset only then."""
    default = int(setting.default) if isinstance(setting.default, Default) else setting.default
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
