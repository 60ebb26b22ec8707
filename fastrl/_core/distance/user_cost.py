"""Compiles a user's DTW cost into the `UserCost` of types.h. Importing this module imports Numba."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from fastrl._core.captured import Captured


def compile_cost(
    cost: Callable[..., Any], own: np.dtype[Any], scalars: bool
) -> tuple[Any, np.dtype[Any], bool]:
    """Compile `cost` for data of type `own`. Steps are numbers if `scalars` and the cost allow, else rows.

    Returns:
        A C function, whose `address` is valid while it lives; the type it reads; and if steps are numbers.
    """
    return _compile_cost(cost, own, scalars, Captured(cost))


@lru_cache(maxsize=64)
def _compile_cost(
    cost: Callable[..., Any], own: np.dtype[Any], scalars: bool, captured: Captured
) -> tuple[Any, np.dtype[Any], bool]:
    # Wide types first, so that a difference neither wraps nor rounds; the rest serve fixed signatures.
    integers = [] if own.kind == "f" else ["uint64" if own == np.uint64 else "int64"]
    narrow = [own.name] if own.kind != "f" or own == np.float32 else []
    dtypes = [np.dtype(name) for name in dict.fromkeys([*integers, "float64", *narrow])]
    compiled = numba.njit(cost, boundscheck=True, error_model="numpy") if inspect.isfunction(cost) else cost
    reasons = []
    for dtype in dtypes:
        for as_scalars in (True, False) if scalars else (False,):
            try:
                cfunc = _along_a_diagonal(compiled, dtype, as_scalars)
            except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
                reasons.append(error)
            else:
                captured.attach(cfunc)
                return cfunc, dtype, as_scalars
    step = "numbers" if scalars else "1-D arrays"
    raise TypeError(
        f"cost must be a function that Numba can compile, from two {step} to one real number; "
        f"{getattr(cost, '__name__', cost)} is not. Numba's reason is above."
    ) from reasons[0]


def _along_a_diagonal(cost: Any, dtype: np.dtype[Any], as_scalars: bool) -> Any:
    value = numba.from_dtype(dtype)
    step = value if as_scalars else value[::1]
    # Typed apart, because the `try` below would hide a call that cannot compile.
    checked = numba.njit(types.float64(step, step), error_model="numpy")(lambda a, b: float(cost(a, b)))

    def fill(a_data: Any, b_data: Any, width: int, count: int, out: Any) -> int:
        a, b = numba.carray(a_data, (count, width)), numba.carray(b_data, (count, width))
        for k in range(count):
            try:
                if as_scalars:
                    result = checked(a[k, 0], b[count - 1 - k, 0])
                else:
                    result = checked(a[k], b[count - 1 - k])
            except Exception:
                return k
            if not result > -np.inf:
                return k
            out[k] = result
        return count

    steps = types.CPointer(value)
    signature = types.intp(steps, steps, types.intp, types.intp, types.CPointer(types.float64))
    return numba.cfunc(signature, error_model="numpy")(fill)
