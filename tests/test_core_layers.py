"""The layers inside `fastrl/_core`, which import-linter cannot hold because it does not read Cython."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

CORE = Path(__file__).parents[1] / "fastrl" / "_core"
# A folder may import itself, the modules directly in _core, and the folders listed here.
STANDS_ON = {"algorithms": {"buffers", "envs", "nn"}, "levels": {"envs"}, "optical": {"envs"}}
IMPORT = re.compile(r"^ *((?:from +[\w.]+ +)?)c?import +(\([^)]*\)|[\w., *]+(?:#.*)?$)", re.MULTILINE)


def imported_names(source, package):
    """The dotted name of all that `source` imports or cimports, inside functions too."""
    for origin, names in IMPORT.findall(source):
        statement = ast.parse(f"{origin}import {names}").body[0]
        prefix = ""
        if origin:
            prefix = resolve_name("." * statement.level + (statement.module or ""), package) + "."
        yield from (prefix + alias.name for alias in statement.names)


def folder_of(module):
    name = module.removeprefix("fastrl._core.").partition(".")[0]
    return name if (CORE / name).is_dir() else None


@pytest.fixture(scope="module")
def imports():
    """For each module of _core, with its .pxd, the names that it takes from fastrl."""
    found = {}
    for path in [path for pattern in ("*.py", "*.pyx", "*.pxd") for path in CORE.rglob(pattern)]:
        package = ".".join(path.parent.relative_to(CORE.parents[1]).parts)
        module = package if path.stem == "__init__" else f"{package}.{path.stem}"
        names = imported_names(path.read_text(encoding="utf-8"), package)
        found.setdefault(module, set()).update(name for name in names if name.split(".")[0] == "fastrl")
    assert "fastrl._core.nn.mlp.MLP" in found["fastrl._core.nn.network"]
    return found


def test_every_form_of_import_is_read():
    source = """
cimport a.b as c, d  # why
from . cimport e
def f():
    from ..g import (
        h,
        i as j,
    )
"""
    assert list(imported_names(source, "top.sub")) == ["a.b", "d", "top.sub.e", "top.g.h", "top.g.i"]


def test_core_imports_nothing_from_the_rest(imports):
    pairs = [(module, name) for module, names in imports.items() for name in names]
    assert [(module, name) for module, name in pairs if not name.startswith("fastrl._core.")] == []


def test_imports_between_folders_point_downwards(imports):
    for module, names in imports.items():
        allowed = {None, folder_of(module), *STANDS_ON.get(folder_of(module), ())}
        assert [name for name in names if folder_of(name) not in allowed] == [], module


def test_modules_do_not_import_each_other_in_a_cycle(imports):
    graph = {
        module: {name if name in imports else name.rpartition(".")[0] for name in names} - {module}
        for module, names in imports.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(imports)  # or raises CycleError
