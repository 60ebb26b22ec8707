"""The scripts whose jobs fastrl takes over, as peers. They are third-party files among the reference data."""

import os
import sys
from pathlib import Path
from types import ModuleType

import pytest


def load(name, *, absent=()):
    """The script `name` as a module. The packages in `absent` are empty while it is imported."""
    folder = os.environ.get("FASTRL_REFERENCE_DATA") or pytest.skip("FASTRL_REFERENCE_DATA is not set")
    path = Path(folder, "originals", f"{name}.txt")
    if not path.is_file():
        pytest.skip(f"{path} is missing")
    source = path.read_text(encoding="utf-8").removeprefix(f"{name}.py")  # one starts with its own name
    module = ModuleType(name)
    with pytest.MonkeyPatch.context() as patch:
        for package in absent:
            patch.setitem(sys.modules, package, ModuleType(package))
        exec(compile(source, path, "exec"), vars(module))
    return module
