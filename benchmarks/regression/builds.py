"""The folders that the two sides run in."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.pages import ROOT

BUILDS = ROOT / "build" / "bench-compare"


def built(base):
    """The root of a build of `base`, which is a folder that holds one, or a commit."""
    if base and Path(base, "fastrl").is_dir():
        if not any(Path(base, "fastrl").rglob("*.so")):
            sys.exit(f"{base} has no compiled modules. Build it in place, or name a commit.")
        return Path(base)
    resolve = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{base}^{{commit}}"]
    commit = subprocess.run(resolve, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    if not commit:
        sys.exit(f"BASE must be a commit, or a folder with a built fastrl in it, got {base!r}.")
    folder = BUILDS / commit
    if not (folder / ".built").exists():
        print(f"Building {commit[:7]} in {folder}. This takes a few minutes, once.", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        build = [sys.executable, "setup.py", "--quiet", "build_ext", "--build-lib", "."]
        subprocess.run(build, cwd=folder, check=True)
        (folder / ".built").touch()
    return folder


def stage(build, folder):
    """Fill `folder` with the fastrl of `build` and the checkout's benchmarks. Neither is written to."""
    shutil.copytree(build / "fastrl", folder / "fastrl", ignore=shutil.ignore_patterns("_bench"))
    for name in ("fastrl/_bench", "benchmarks", "tests"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "pyproject.toml", folder)
    return folder
