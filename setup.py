"""Builds every Cython module under fastrl/_core. The rest of the packaging is in pyproject.toml."""

import multiprocessing
import os
import re
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("fastrl", "_core")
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


extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=[str(source.parent), str(CORE), numpy.get_include()],
        define_macros=NUMPY_API,
        depends=sorted(map(str, included_by(source, set()))),
        extra_compile_args=compile_args,
        extra_link_args=link_args,
    )
    for source in sorted(CORE.rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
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
