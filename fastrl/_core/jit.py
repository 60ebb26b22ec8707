"""The one way in which fastrl compiles with Numba. Importing this module imports Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, except that a full disk or a damaged file only costs a compilation."""

    def load_overload(self, sig: object, target_context: object) -> object:
        return self._attempt(super().load_overload, sig, target_context)

    def save_overload(self, sig: object, data: object) -> None:
        self._attempt(super().save_overload, sig, data)

    def _attempt(self, method: Callable[..., object], *arguments: object) -> object:
        try:
            return method(*arguments)
        except Exception:  # unpickling a damaged file can raise nearly anything
            with suppress(OSError):
                self.flush()  # an empty index, so that the next save succeeds
            return None


def jit(function: Function, *, cache: bool = True) -> Function:
    """Compile `function` on its first call, to run without the GIL and start no threads.

    The machine code is kept on disk where a cache folder is writable. Numba notices edits only to the
    function's own file, so a cached kernel keeps its helpers there; pass `cache=False` for a closure over
    a user's function.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    if cache:
        with suppress(RuntimeError):  # no writable cache folder
            compiled._cache = _OptionalCache(function)
    return compiled


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. Numba would compile a kernel again for each mix of writable and read-only inputs."""
    view = array.view()
    view.flags.writeable = False
    return view
