"""`fastrl info`."""

import typer

from fastrl.cli._output import user_errors


def register(app: typer.Typer) -> None:
    @app.command()
    def info() -> None:
        """Show the version, the SIMD level in use and the compiler."""
        with user_errors():  # an unusable FASTRL_SIMD is refused on import
            from fastrl._config import show_config

        show_config()
