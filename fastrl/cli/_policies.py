"""The policy that a command's RUN stands for."""

from pathlib import Path
from typing import Annotated

import typer

from fastrl._util.text import printable
from fastrl.agents import Policy
from fastrl.agents._nn.policy_file import FILE_NAME
from fastrl.experiments._config import read_config
from fastrl.experiments._seed_folder import seed_folder

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder, or a policy file.")]


def load_policy(run: Path) -> Policy:
    name = printable(str(run))
    if not run.exists():
        raise FileNotFoundError(
            f"RUN must be a run's folder or a policy file, but there is no {str(run)!r:.300}."
        )
    if run.is_dir() and not (run / FILE_NAME).exists():
        if (seeds := read_config(run).seeds) is not None:
            example = printable(str(seed_folder(run, seeds[0])))
            raise ValueError(
                f"{name} holds a run for each of {len(seeds)} seeds. Name one, such as {example}."
            )
        raise FileNotFoundError(f"{name}: this run has not saved a policy yet.")
    try:
        return Policy.load(run)
    except ValueError as error:
        if "as network" in str(error):
            raise ValueError(f"{error} That takes Python: Policy.load(path, network=...).") from None
        raise
