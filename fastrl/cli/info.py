"""`fastrl info`."""

import typer

from fastrl._config import show_config


def register(app: typer.Typer) -> None:
    @app.command()
    def info() -> None:
        """Show the version, the SIMD level in use and the compiler."""
        show_config()
