"""What this installation is and which code it runs."""

import platform

import numpy as np

from fastrl._core import cpu
from fastrl._version import __version__


def config() -> dict[str, str]:
    return {
        "fastrl": __version__,
        "simd": cpu.level(),
        "simd available": ", ".join(cpu.available_levels()),
        "compiler": cpu.compiler(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "platform": f"{platform.system()} {platform.machine()}",
    }


def show_config() -> None:
    """Print the version, the SIMD level in use and the compiler that built the kernels."""
    for name, value in config().items():
        print(f"{name + ':':16}{value}")
