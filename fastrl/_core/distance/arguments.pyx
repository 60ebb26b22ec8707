"""Reads symbols, sequences and the options of DTW. Compiled, because one pair takes only microseconds."""

import numpy as np

from fastrl._core.checks import as_choice, describe
from fastrl._core.memory import check_fits

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint64_t

from fastrl._core cimport checks

cnp.import_array()

cdef tuple COSTS = ("euclidean", "sqeuclidean", "manhattan", "hamming")  # in the order of types.h
cdef tuple BANDS = ("shifted", "symmetric")
cdef object NO_WINDOW = 1 << 62
cdef cnp.dtype FLOAT64 = np.dtype(np.float64)
cdef cnp.dtype INT64 = np.dtype(np.int64)


cpdef cnp.ndarray as_codes(str name, value):
    """Numbers as they are, and text or bytes as their codes. Strings in a list or array are rows."""
    if isinstance(value, str):
        try:
            value = value.encode("latin-1")
        except UnicodeEncodeError:
            return np.frombuffer(value.encode("utf-32-le", "surrogatepass"), "<u4")
    if isinstance(value, (bytes, bytearray)):
        return np.frombuffer(value, np.uint8)
    array = checks.as_array(name, value)
    if array.descr.kind in b"biuf":
        return array
    if array.descr.kind not in b"SU":
        raise TypeError(f"{name} must be text or bytes, or hold real numbers, got {describe(value)}.")
    rows = value if isinstance(value, (list, tuple)) and array.ndim == 1 else array.ravel().tolist()
    if not all([isinstance(row, (str, bytes, bytearray)) for row in rows]):
        raise TypeError(f"{name} must hold either strings or numbers, got {describe(value)}.")
    lengths = sorted({len(row) for row in rows}) or [1]
    if len(lengths) > 1:
        raise ValueError(f"{name} must hold strings of one length, got {min(lengths)} and {max(lengths)}.")
    shape = shape_of(array)
    return as_codes(name, join_texts(rows)).reshape(shape if lengths == [1] else (*shape, *lengths))


cpdef join_texts(texts):
    try:
        return b"".join(texts)
    except TypeError:
        return "".join([text if isinstance(text, str) else text.decode("latin-1") for text in texts])


cpdef cnp.ndarray as_symbols(str name, value):
    """Integers to compare for equality. Floats pass if they are whole numbers."""
    codes = as_codes(name, value)
    return convert(name, codes, INT64) if codes.descr.kind == b"f" else codes


cdef inline tuple shape_of(array):
    return array.shape


cpdef cnp.ndarray convert(str name, cnp.ndarray array, cnp.dtype dtype):
    """A contiguous array of `dtype`, unless the copy cannot fit in memory."""
    if checks.is_ready(array, dtype.type_num) and dtype is array.descr:
        return array
    if cnp.PyArray_SIZE(array) > 1 << 24:
        PyErr_CheckSignals()
        check_fits(f"{name} of shape {shape_of(array)}, as {dtype},", array.size * <object>dtype.itemsize)
    return checks.as_dtype(name, array, dtype)


cpdef cnp.dtype common_dtype(arrays):
    """The type in which values of all the arrays can be compared exactly."""
    dtypes = {array.dtype for array in arrays}
    dtype = np.result_type(*dtypes)
    if dtype.kind == "f" and "f" not in [each.kind for each in dtypes]:  # uint64 beside a signed type
        signed = any([array.size and array.min() < 0 for array in arrays])
        return INT64 if signed else np.dtype(np.uint64)
    return dtype


cpdef Py_ssize_t check_sequence(str name, tuple shape) except -1:
    """The number of values in a step of a DTW sequence."""
    if len(shape) not in (1, 2):
        hint = " Flatten each step with reshape(L, -1)." if shape else ""
        raise ValueError(f"{name} must have shape (L,) or (L, D), got {shape}.{hint}")
    cdef Py_ssize_t length = shape[0], width = shape[1] if len(shape) == 2 else 1
    if not (length and width):
        raise ValueError(f"{name} must not be empty, got shape {shape}.")
    return width


cpdef int check_same_width(str name, Py_ssize_t width, str other, Py_ssize_t other_width) except -1:
    if width != other_width:
        raise ValueError(
            f"{name} must have as many values in a step as {other}, {other_width}, got {width}. "
            "Time is the first axis."
        )
    return 0


cpdef int check_same_shape(str name, tuple shape, str other, tuple other_shape) except -1:
    if shape != other_shape:
        raise ValueError(f"{name} must have the shape of {other}, {other_shape}, got {shape}.")
    return 0


cpdef bint all_finite(cnp.ndarray values) noexcept:
    """Of a contiguous float64 array."""
    cdef const uint64_t* bits = <const uint64_t*>cnp.PyArray_DATA(values)
    cdef uint64_t exponent = 0x7ffULL << 52, carries = 0
    cdef Py_ssize_t k
    for k in range(cnp.PyArray_SIZE(values)):  # only an exponent of all ones carries into the sign
        carries |= (bits[k] & exponent) + (1ULL << 52)
    return not carries >> 63


cpdef int check_finite(str name, cnp.ndarray steps) except -1:
    if not all_finite(steps):
        where = np.unravel_index(np.argmin(np.isfinite(steps)), shape_of(steps))
        raise ValueError(f"{name} must be finite, got {steps[where]} at step {where[0]}.")
    return 0


def symbol_pair(a, b):
    """The arguments of `hamming`, as the kernel reads them."""
    cdef cnp.ndarray x = as_symbols("a", a), y = as_symbols("b", b)
    check_same_shape("b", shape_of(y), "a", shape_of(x))
    dtype = x.descr if x.descr is y.descr else common_dtype((x, y))
    return convert("a", x, dtype), convert("b", y, dtype)


cdef Py_ssize_t index_of(str name, value, tuple choices) except -1:
    cdef Py_ssize_t index
    for index in range(len(choices)):
        if value is choices[index]:  # literals are interned
            return index
    return choices.index(as_choice(name, value, choices))


cdef class Warping:
    """The band and the cost of DTW, checked, and what they mean for the input.

    Attributes:
        real: Whether the cost is one of the built-in ones on real numbers.
        spec: For the kernels: the cost's number, the window, whether the band is symmetric, and the address
            of a user's cost or 0.
    """

    cdef readonly object user_cost
    cdef readonly bint real
    cdef readonly tuple spec
    cdef object compiled
    cdef bint scalars

    def __init__(self, window=None, band="shifted", cost="euclidean"):
        radius = NO_WINDOW if window is None else checks.as_int("window", window)
        cdef bint symmetric = index_of("band", band, BANDS)
        if isinstance(cost, str):
            number = index_of("cost", cost, COSTS)
            self.real, self.spec = COSTS[number] != "hamming", (number, radius, symmetric, 0)
        elif callable(cost):
            self.user_cost, self.spec = cost, (0, radius, symmetric, 0)
        else:
            raise TypeError(
                f"cost must be one of {', '.join(map(repr, COSTS))} or a function, got {describe(cost)}."
            )

    cpdef cnp.ndarray read(self, str name, value):
        if self.real:
            return checks.as_numbers(name, value)
        return as_symbols(name, value) if self.user_cost is None else as_codes(name, value)

    cpdef cnp.dtype prepare(self, arrays, bint scalars):
        """The type that the kernels should see these arrays in. Compiles a user's cost for it."""
        if self.user_cost is None:
            return FLOAT64 if self.real else common_dtype(arrays)
        from fastrl._core.distance.user_cost import compile_cost

        self.compiled, dtype, self.scalars = compile_cost(self.user_cost, common_dtype(arrays), scalars)
        self.spec = (*self.spec[:3], self.compiled.address)
        return dtype

    cpdef cnp.ndarray convert(self, str name, cnp.ndarray array, cnp.dtype dtype):
        steps = convert(name, array, dtype)
        return steps if self.user_cost is None else steps.copy()  # the cost could write to its arguments

    def pair(self, a, b):
        """The arguments of `dtw`, as the kernel reads them."""
        cdef cnp.ndarray x = self.read("a", a), y = self.read("b", b)
        cdef Py_ssize_t width = check_sequence("a", shape_of(x))
        check_same_width("b", check_sequence("b", shape_of(y)), "a", width)
        dtype = self.prepare((x, y), x.ndim == y.ndim == 1)
        x, y = self.convert("a", x, dtype), self.convert("b", y, dtype)
        if self.real:
            check_finite("a", x)
            check_finite("b", y)
        return x, y

    def explain_failure(self, str a_name, a, i, str b_name, b, j):
        """Compiled code cannot hand an exception on, so call the user's cost again from here."""
        steps = [np.atleast_1d(step).copy() for step in (a[i], b[j])]
        where = f"step {i} of {a_name} and step {j} of {b_name}"
        try:
            result = self.user_cost(*[step[0] if self.scalars else step for step in steps])
        except Exception as error:
            raise ValueError(f"cost raised {error!r} for {where}.") from error
        raise ValueError(f"cost must not give NaN or minus infinity, got {describe(result)} for {where}.")
