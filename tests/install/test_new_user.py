"""The README's ways to install, with pip, each into an empty environment."""

import sys
import zipfile

import pytest

from tests.install.sandbox import PINS, ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_main_job_runs(sandbox, source):
    url = {"wheel": sandbox.wheel().as_uri(), "sdist": sandbox.sdist.as_uri(), "git": f"git+{ROOT.as_uri()}"}
    sandbox.run(sys.executable, "-m", "venv", source)
    python = sandbox.folder / source / "bin" / "python"
    sandbox.run(python, "-m", "pip", "install", "--no-compile", *PINS, url[source])
    sandbox.check_main_job(python)


def test_the_wheel_has_the_licence_the_types_and_nothing_that_it_does_not_need(sandbox):
    with zipfile.ZipFile(sandbox.wheel()) as wheel:
        names = set(wheel.namelist())
        info = next(name for name in names if name.endswith("/METADATA")).removesuffix("/METADATA")
        assert b"\nLicense-Expression: MIT\n" in wheel.read(f"{info}/METADATA")
        assert b"The fastrl authors" in wheel.read(f"{info}/licenses/LICENSE")
    assert "fastrl/py.typed" in names
    compiled = {name.partition(".")[0] for name in names if name.endswith(".so")}
    compiled.remove("fastrl/_core/cython_shared")  # Cython's own helpers, which have no source here
    assert compiled == {str(path.relative_to(ROOT).with_suffix("")) for path in ROOT.glob("fastrl/**/*.pyx")}
    assert {f"{module}.pyi" for module in compiled} <= names
    assert {name.partition("/")[0] for name in names} == {"fastrl", info}
    assert [name for name in names if name.endswith((".c", ".h", ".pyx", ".pyc"))] == []
