"""Builds every Cython module under fastrl/_core. The rest of the packaging is in pyproject.toml."""

import multiprocessing
import os
import re
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("fastrl", "_core")
# Cython's own helpers, memoryviews above all, which would otherwise be compiled into each module.
SHARED = "fastrl._core.cython_shared"
SANITIZE = os.environ.get("FASTRL_SANITIZE") == "1"
# Whichever NumPy builds a wheel, it runs on 1.26, which has the C API of 1.25.
NUMPY_API = [("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"), ("NPY_TARGET_VERSION", "NPY_1_25_API_VERSION")]

# Wheels target the baseline CPU; faster code carries per-function target attributes. Contraction is off
# so that a kernel gives the same bits whichever instructions the CPU offers.
compile_args = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
link_args = [] if sys.platform == "darwin" else ["-lm"]
if SANITIZE:
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=undefined"]
    compile_args += ["-O1", "-g1", "-fno-omit-frame-pointer", *sanitizers]
    link_args += sanitizers


def included_by(source: Path, found: set[Path]) -> set[Path]:
    """The headers and declarations that `source` reaches, so that an edit rebuilds only what it affects."""
    text = source.read_text(encoding="utf-8")
    names = re.findall(r'(?:include|extern from|EACH_LEVEL) "(.+?)"', text)
    paths = [folder / name for name in names for folder in (source.parent, CORE)]
    paths += [Path(*module.split(".")).with_suffix(".pxd") for module in re.findall(r"(\S+) cimport", text)]
    for path in map(Path, map(os.path.normpath, [*paths, source.with_suffix(".pxd")])):
        if path.is_file() and path not in found:
            found.add(path)
            included_by(path, found)
    return found


def extension(name: str, sources: list[Path]) -> Extension:
    return Extension(
        name,
        list(map(str, sources)),
        include_dirs=[*(str(source.parent) for source in sources), str(CORE), numpy.get_include()],
        define_macros=NUMPY_API,
        depends=sorted(str(path) for source in sources for path in included_by(source, set())),
        extra_compile_args=compile_args,
        extra_link_args=link_args,
    )


class Build(build_ext):
    def run(self) -> None:
        """An editable install compiles in place, and so only what has changed."""
        before = self.build_lib, self.inplace
        if self.editable_mode:
            self.build_lib, self.inplace = ".", False
        super().run()
        self.build_lib, self.inplace = before


extensions = [extension(SHARED, [])]
extensions += [
    extension(".".join(path.with_suffix("").parts), [path]) for path in sorted(CORE.rglob("*.pyx"))
]
if {"egg_info", "dist_info"} & set(sys.argv):  # pip only asks for the dependencies
    extensions = []

setup(
    cmdclass={"build_ext": Build},
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        shared_utility_qualified_name=SHARED,
        # A child that is not forked would run this script again.
        nthreads=os.cpu_count() if multiprocessing.get_start_method() == "fork" else 0,
        annotate=os.environ.get("FASTRL_ANNOTATE") == "1",
        compiler_directives={
            "language_level": 3,
            "boundscheck": SANITIZE,
            "initializedcheck": SANITIZE,
            "wraparound": False,
            "cdivision": True,
            "annotation_typing": False,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
