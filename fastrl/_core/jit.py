"""The one way in which fastrl compiles with Numba. Importing this module imports Numba."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function, *, cache: bool = True) -> Function:
    """Compile `function` on its first call, to run without the GIL and start no threads.

    The machine code is kept on disk where a cache folder is writable. Numba notices edits only to the
    function's own file, so a cached kernel keeps its helpers there; pass `cache=False` for a closure over
    a user's function.
    """
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=cache, **options)(function)
    except RuntimeError:  # no writable cache folder
        return numba.njit(**options)(function)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. Numba would compile a kernel again for each mix of writable and read-only inputs."""
    view = array.view()
    view.flags.writeable = False
    return view
