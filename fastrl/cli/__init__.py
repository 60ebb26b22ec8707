"""The `fastrl` command.

Each public module here is one subcommand and has a `register(app)`. They are all imported at start-up, so
they import torch, Numba and Gymnasium only inside the command that needs them.
"""

import io
import pkgutil
import sys
from importlib import import_module

import typer

from fastrl.cli._output import user_errors


def main(args: list[str] | None = None) -> None:
    _make_app()(args, prog_name="fastrl")


def _make_app() -> typer.Typer:
    with user_errors():  # an unusable FASTRL_SIMD is refused on import
        import_module("fastrl._core.cpu")
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )

    @app.callback()
    def fastrl() -> None:
        """The data path of reinforcement learning, at the speed of the hardware."""
        if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may not be text, or not in this encoding
            sys.stdout.reconfigure(errors="backslashreplace")

    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            import_module(f"{__name__}.{module.name}").register(app)
    return app
