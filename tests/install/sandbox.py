"""A folder outside the checkout, in which Pythons, wheels and clean environments are made."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tomllib
from numpy.testing import assert_allclose, assert_array_equal

ROOT = Path(__file__).parents[2]
DIST = ROOT / "dist"
OLDEST_PYTHON, NEWEST_PYTHON = "3.10", "3.15"
THIS_PYTHON = "{}.{}".format(*sys.version_info)
PINS = ["--constraint", ROOT / "constraints.txt"] if THIS_PYTHON == "3.11" else []
TEST_TOOLS = ("hypothesis", "psutil", "pytest", "pytest-benchmark", "pytest-timeout", "scipy")
_NOT_INHERITED = ("PYTHON", "FASTRL_SIMD", "NUMBA_", "OPENBLAS_", "VIRTUAL_ENV", "XDG_CACHE_HOME")


def needs(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")


def only(paths):
    (path,) = paths
    return path


class Sandbox:
    def __init__(self, folder):
        self.folder = folder
        assert any(DIST.glob("*.tar.gz")), "Run `make installs`, which builds dist/ first."
        self.sdist = only(DIST.glob("*.tar.gz"))
        # The tests and examples without the package, so that they can only import an installed one.
        self.project = self.unpack("project")
        shutil.rmtree(self.project / "fastrl")
        shutil.rmtree(self.project / "fastrl.egg-info")
        settings = tomllib.loads((self.project / "pyproject.toml").read_text(encoding="utf-8"))
        self.build_requirements = settings["build-system"]["requires"]

    def run(self, *command, cwd=None, env=(), **options):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        result = subprocess.run(
            list(map(str, command)),
            cwd=cwd or self.folder,
            env=inherited | dict(env),
            capture_output=True,
            text=True,
            **options,
        )
        assert result.returncode == 0, result.stdout[-20_000:] + result.stderr[-20_000:]
        return result.stdout

    def uv(self, *arguments, **options):
        return self.run(sys.executable, "-m", "uv", *arguments, **options)

    def unpack(self, name):
        with tarfile.open(self.sdist) as archive:
            archive.extractall(self.folder, filter="data")
        return (self.folder / self.sdist.name.removesuffix(".tar.gz")).rename(self.folder / name)

    def conda_prefix(self, name, *packages, platform="linux-64"):
        needs("micromamba")
        prefix = self.folder / f"{name}-{platform}"
        if not prefix.exists():
            options = "--yes", "--no-pyc", "--override-channels", "--channel=conda-forge"
            self.run("micromamba", "create", *options, "--platform", platform, "--prefix", prefix, *packages)
        return prefix

    def conda_python(self, version, platform="linux-64"):
        prefix = self.conda_prefix(f"python-{version}", f"python={version}", "libstdcxx", platform=platform)
        return prefix / "bin" / f"python{version}"

    def environment(self, name, python, *requirements):
        """The interpreter of a new environment. uv links its files, so that several torches cost little."""
        self.uv("venv", "--python", python, name)
        interpreter = self.folder / name / "bin" / "python"
        self.install(interpreter, *requirements)
        return interpreter

    def environment_without_torch(self, name, wheel=None):
        """With `wheel`, or the one for this Python. kernels.py must run without torch, which is large."""
        (self.folder / "torch.txt").write_text("torch")
        return self.environment(name, sys.executable, wheel or self.wheel(), "--excludes=torch.txt")

    def install(self, python, *requirements, **options):
        self.uv("pip", "install", "--python", python, "--only-binary=:all:", *requirements, **options)

    def wheel(self, version=THIS_PYTHON, machine="x86_64", *, python=None, tools=(), env=()):
        """The one in dist/. If there is none, `python` builds it from the source distribution."""
        pattern = f"*-cp{version.replace('.', '')}-*_{machine}.whl"
        if not any(DIST.glob(pattern)):
            builder = self.environment(f"builder-{version}-{machine}", python, *tools)
            self.build_wheel(f"{version}-{machine}", builder, DIST, env)
        return only(DIST.glob(pattern))

    def build_wheel(self, name, python, folder, env):
        """From the source distribution, into `folder`, by a `python` that has the build tools."""
        code = f"from setuptools.build_meta import build_wheel; print(build_wheel({str(folder)!r}))"
        return folder / self.run(python, "-c", code, cwd=self.unpack(f"source-{name}"), env=env).split()[-1]

    def new_folder(self):
        """One that any user may write to."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        folder.chmod(0o777)
        return folder

    def check_main_job(self, python, **options):
        command = python.with_name("fastrl"), "train", "dqn", "CartPole-v1", "--json"
        folder = self.new_folder()
        assert json.loads(self.run(*command, cwd=folder, **options))["eval_return"] >= 475
        assert (folder / "runs/dqn-CartPole-v1-1/policy.safetensors").is_file()

    def kernels(self, *python, **options):
        """What kernels.py computes in that interpreter, and the configuration that it prints."""
        out = self.new_folder() / "kernels.npz"
        script = shutil.copy(Path(__file__).with_name("kernels.py"), out.parent)
        printed = self.run(*python, script, out, **options)
        with np.load(out) as file:
            results = dict(file)
        return results, {
            name: value.strip() for name, value in (x.split(":", 1) for x in printed.splitlines())
        }

    def pytest(self, *python, tests, **options):
        arguments = "-q", "-p", "no:cacheprovider", "--hypothesis-profile=brief", "--timeout=0", *tests
        print(self.run(*python, "-m", "pytest", *arguments, cwd=self.project, **options))


def assert_same(results, expected):
    assert results.keys() == expected.keys()
    assert_allclose(results["truncation"], [[7.56, 8, 1.6], [8.56, 10, 4.6]], rtol=1e-6)
    for name, result in results.items():
        if name.startswith("~"):
            assert_allclose(result, expected[name], rtol=1e-4, atol=1e-6, err_msg=name, strict=True)
        else:
            assert_array_equal(result, expected[name], err_msg=name, strict=True)
