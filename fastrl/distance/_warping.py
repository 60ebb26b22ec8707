"""The options of DTW, checked, and what they mean for the input."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from fastrl._core.checks import as_choice, as_int, as_numbers, describe
from fastrl._core.distance.kernels import COSTS
from fastrl.distance._items import FLOAT64, Array, Reader, as_codes, as_symbols, common_dtype

OPTIONS = ("window", "band", "cost")
_BANDS = ("shifted", "symmetric")
_NO_WINDOW = 1 << 62


class Warping:
    """A band and a cost.

    Attributes:
        read: Reads a sequence in the way that the cost needs.
        real: Whether the cost is one of the built-in ones on real numbers.
        spec: The options as the kernels take them.
    """

    __slots__ = ("_compiled", "_scalars", "read", "real", "spec", "user_cost")

    def __init__(
        self, window: int | None = None, band: str = "shifted", cost: str | Callable[..., Any] = "euclidean"
    ) -> None:
        radius = _NO_WINDOW if window is None else as_int("window", window)
        symmetric = as_choice("band", band, _BANDS) == "symmetric"
        self.read: Reader
        self.user_cost = None
        if isinstance(cost, str):
            self.real = as_choice("cost", cost, COSTS) != "hamming"
            self.read = as_numbers if self.real else as_symbols
            self.spec = (COSTS.index(cost), radius, symmetric, 0)
        elif callable(cost):
            self.real, self.read, self.user_cost = False, as_codes, cost
            self.spec = (0, radius, symmetric, 0)
        else:
            raise TypeError(
                f"cost must be one of {', '.join(map(repr, COSTS))} or a function, got {describe(cost)}."
            )

    def prepare(self, arrays: Sequence[Array], *, scalars: bool) -> np.dtype[Any]:
        """The type that the kernels should see these arrays in. Compiles a user's cost for it."""
        if self.user_cost is None:
            return FLOAT64 if self.real else common_dtype(arrays)
        from fastrl._core.distance.user_cost import compile_cost

        # Wide types first, so that a difference neither wraps nor rounds; the rest serve fixed signatures.
        own = common_dtype(arrays)
        wide = ("float64",) if own.kind == "f" else ("uint64" if own == np.uint64 else "int64", "float64")
        dtypes = wide if own.name in (*wide, "float16") else (*wide, own.name)
        self._compiled, dtype, self._scalars = compile_cost(self.user_cost, dtypes, scalars)
        self.spec = (*self.spec[:3], self._compiled.address)
        return np.dtype(dtype)

    def explain_failure(self, a_name: str, a: Array, i: int, b_name: str, b: Array, j: int) -> NoReturn:
        """Compiled code cannot hand an exception on, so call the user's cost again from here."""
        assert self.user_cost is not None
        steps = [np.atleast_1d(step).copy() for step in (a[i], b[j])]
        where = f"step {i} of {a_name} and step {j} of {b_name}"
        try:
            result = self.user_cost(*(step[0] if self._scalars else step for step in steps))
        except Exception as error:
            raise ValueError(f"cost raised {error!r} for {where}.") from error
        raise ValueError(
            f"cost must not give NaN or minus infinity, got {describe(result)} for {where}."
        ) from None
