"""`fastrl export`."""

from typing import Annotated

import typer

from fastrl._util.files import as_path
from fastrl._util.text import printable
from fastrl.cli._output import user_errors
from fastrl.cli._policies import RunArgument, load_policy


def register(app: typer.Typer) -> None:
    app.command("export")(export)


def export(
    run: RunArgument, file: Annotated[str, typer.Argument(metavar="FILE.onnx", help="The file to write.")]
) -> None:
    """Write a run's policy as an ONNX model, from observations to actions."""
    with user_errors():
        policy, path = load_policy(as_path("RUN", run)), as_path("FILE", file)
        if path.suffix.lower() != ".onnx":  # which also keeps a slip from replacing one of the run's files
            raise ValueError(f"FILE must end in .onnx, got {file!r:.300}.")
        policy.export(path)
    print(f"Wrote {printable(file)}")
