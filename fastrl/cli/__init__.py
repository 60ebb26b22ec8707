"""The `fastrl` command.

Each public module here is one subcommand and has a `register(app)`. `fastrl --help` imports them all, so
they import torch, Numba and Gymnasium only inside the command that needs them.
"""

import io
import pkgutil
import sys
from importlib import import_module

import typer

from fastrl.cli._output import user_errors


def main(args: list[str] | None = None) -> None:
    words = sys.argv[1:] if args is None else args
    make_app(*words[:1])(words, prog_name="fastrl")


def make_app(command: str | None = None) -> typer.Typer:
    """With that subcommand alone if there is one of the name, and otherwise with all."""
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

    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    for name in [command] if command in names else names:
        import_module(f"{__name__}.{name}").register(app)
    return app
