"""Argument checks shared by every kernel and public face.

Each takes the argument's name, returns the value in the form that kernels read, and otherwise raises an
error that says what was expected and what came. Arrays come back C-contiguous, aligned and in native byte
order, without a copy where they already were.
"""

import operator
import reprlib
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from fastrl._core.shapes import wrong_shape
from fastrl._core.tensors import mark_changed, to_numpy, to_tensor

cimport numpy as cnp
from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabsf, isfinite

cnp.import_array()

cdef cnp.dtype BOOL = np.dtype(np.bool_)
cdef cnp.dtype FLOAT32 = np.dtype(np.float32)
cdef cnp.dtype FLOAT64 = np.dtype(np.float64)
cdef object Tensor = None, from_numpy = None  # torch's, once it is loaded


cdef inline bint is_tensor(value) except -1:
    global Tensor, from_numpy
    if Tensor is None:
        torch = sys.modules.get("torch")
        if not hasattr(torch, "Tensor"):
            return False
        Tensor, from_numpy = torch.Tensor, torch.from_numpy
    return PyObject_TypeCheck(value, <PyTypeObject*>Tensor)


def are_on_host(tuple values):
    """Whether each tensor among `values` is an ordinary one on the CPU."""
    for value in values:
        if is_tensor(value) and not (type(value) is Tensor and value.is_cpu):
            return False
    return True


class _Short(reprlib.Repr):
    def repr_int(self, value, level):
        bits = value.bit_length()
        return f"an integer of {bits} bits" if bits > 128 else repr(value)


def describe(value):
    """A short rendering of any value, for an error message."""
    if isinstance(value, np.ndarray) and value.ndim:
        return f"an array of {value.dtype} with shape {value.shape}"
    if isinstance(value, np.ndarray | np.generic):
        value = value.item()
    text = _Short().repr(value)
    return text if len(text) <= 300 else f"{text[:297]}..."


cpdef Py_ssize_t as_int(str name, value, Py_ssize_t low=0, Py_ssize_t high=PY_SSIZE_T_MAX) except? -1:
    """An integer in [low, high]."""
    if type(value) is not int:
        if isinstance(value, bool | np.bool_):
            raise TypeError(f"{name} must be an integer, got {describe(value)}.")
        try:
            value = operator.index(value)
        except TypeError:
            raise TypeError(f"{name} must be an integer, got {describe(value)}.") from None
    if value < low:
        raise ValueError(f"{name} must be at least {low}, got {describe(value)}.")
    if value > high:
        raise ValueError(f"{name} must be at most {high}, got {describe(value)}.")
    return value


cpdef double as_real(str name, value, double low=-INFINITY, double high=INFINITY) except? -1:
    """A finite number in [low, high]. An array or tensor of one element counts as a number."""
    cdef double number
    if type(value) is float:
        number = value
    else:
        array = as_numbers(name, value)
        if cnp.PyArray_SIZE(array) != 1:
            raise ValueError(f"{name} must be one number, got {describe(array)}.")
        number = array.item()
    if low <= number <= high and isfinite(number):
        return number
    if isfinite(high):
        raise ValueError(f"{name} must be in [{low:g}, {high:g}], got {number}.")
    bound = f" and at least {low:g}" if isfinite(low) else ""
    raise ValueError(f"{name} must be finite{bound}, got {number}.")


cpdef bint as_bool(str name, value) except -1:
    if value is True or value is False or (isinstance(value, int | np.bool_) and value in (0, 1)):
        return value
    raise TypeError(f"{name} must be True or False, got {describe(value)}.")


def as_choice(str name, value, choices):
    """One of the strings in `choices`."""
    if isinstance(value, str) and value in choices:
        return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {describe(value)}.")


def is_iterable(value):
    """Unlike `isinstance`, this knows that an array without axes is not."""
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0


def as_iterable(str name, value, str expected="a list"):
    if not is_iterable(value):
        raise TypeError(f"{name} must be {expected}, got {describe(value)}.")
    return value


def as_text(str name, value):
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, got {describe(value)}.")
    return value


def as_generator(seed):
    """A NumPy generator from `seed`: a non-negative integer, a generator, or None for fresh entropy."""
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer):
        raise TypeError(f"seed must be an integer, a numpy.random.Generator or None, got {describe(seed)}.")
    if seed < 0:
        raise ValueError(f"seed must be at least 0, got {describe(seed)}.")
    return np.random.default_rng(seed)


def seed_words(seed):
    """The four words of an `Rng` (see rng.h)."""
    return as_generator(seed).integers(1, 2**64, size=4, dtype=np.uint64)


cdef without_tensors(str name, value, int depth):
    if is_tensor(value):
        return to_numpy(name, value)
    if depth and isinstance(value, list | tuple):
        return [without_tensors(name, item, depth - 1) for item in value]
    return value


cpdef cnp.ndarray as_array(str name, value):
    """An array of any dtype and layout, from an array, a tensor, a number or nested lists of those."""
    if cnp.PyArray_CheckExact(value):
        return <cnp.ndarray>value
    if is_tensor(value):
        return to_numpy(name, value)
    try:
        try:
            return np.asarray(value)
        except (RuntimeError, TypeError):  # tensors in a list that track gradients or are not on the CPU
            return np.asarray(without_tensors(name, value, 8))
    except (RuntimeError, TypeError, ValueError):
        raise ValueError(f"{name} must be rectangular and hold numbers, got {describe(value)}.") from None


cpdef cnp.ndarray as_numbers(str name, value):
    """As `as_array`, for booleans, integers and real numbers only."""
    array = as_array(name, value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got {describe(value)}.")
    return array


def refuse_values(str name, source, wrong, str expected):
    """Raise an error about the first element of `source` that the mask `wrong` marks, if there is one."""
    if wrong.any():
        index = tuple(int(i) for i in np.unravel_index(np.argmax(wrong), wrong.shape))
        where = f" at index {index[0] if len(index) == 1 else index}" if index else ""
        raise ValueError(f"{name} must hold {expected}, got {describe(source[index])}{where}.")


cdef narrowed(cnp.ndarray source):
    """The commonest conversion, float64 to float32, without NumPy's microseconds. None if it needs care."""
    if not is_ready(source, cnp.NPY_FLOAT64):
        return None
    result = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(source), cnp.PyArray_DIMS(source), cnp.NPY_FLOAT32, 0)
    cdef const double* wide = <const double*>cnp.PyArray_DATA(source)
    cdef float* narrow = <float*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t i
    cdef int infinite = 0
    for i in range(cnp.PyArray_SIZE(source)):
        narrow[i] = <float>wide[i]
        infinite |= fabsf(narrow[i]) > FLT_MAX
    return None if infinite else result


cdef exact_integers(str name, value, dtype):
    """From nested lists of whole numbers. NumPy reads some mixtures through float64, which rounds."""
    items = np.array(without_tensors(name, value, 8), object)
    exact = np.array([int(item) for item in items.flat], object).reshape(items.shape)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    refuse_values(name, exact, (exact < low) | (exact > high), f"integers in [{low}, {high}]")
    return exact.astype(dtype)


cpdef cnp.ndarray as_dtype(str name, value, cnp.dtype dtype):
    """An array of `dtype`. Floats may be rounded; any other change of a value is refused."""
    source = as_array(name, value)
    if source.dtype == dtype:
        return source if cnp.PyArray_ISCARRAY_RO(source) else np.array(source, dtype, order="C")
    if dtype is FLOAT32:
        result = narrowed(source)
        if result is not None:
            return result
    kind, source_kind = (<object>dtype).kind, source.dtype.kind
    if kind in "biufc":
        if source_kind not in ("biufc" if kind == "c" else "biuf"):
            raise TypeError(f"{name} must hold numbers that fit {dtype}, got {describe(value)}.")
    elif source_kind != kind or not np.can_cast(source.dtype, dtype, "same_kind"):
        raise TypeError(f"{name} must hold values of {dtype}, got {describe(value)}.")
    if kind in "biufc" and np.can_cast(source.dtype, dtype):
        return np.asarray(source, dtype, order="C")
    with np.errstate(all="ignore"):
        if kind in "iu" and source.dtype == FLOAT64 and isinstance(value, Sequence):
            if (np.abs(source) >= 2.0**53).any() and not np.remainder(source, 1).any():
                return exact_integers(name, value, dtype)
        result = np.asarray(source, dtype, order="C")
        if kind in "fc":
            infinite = np.isinf(result)
            if infinite.any():
                refuse_values(name, source, infinite & np.isfinite(source), f"numbers that fit {dtype}")
        elif kind == "b":
            refuse_values(name, source, result != source, "booleans, 0 or 1")
        elif kind in "iu":
            limits = np.iinfo(dtype)
            refuse_values(name, source, result != source, f"integers in [{limits.min}, {limits.max}]")
        else:
            refuse_values(name, source, (result != source) & (source == source), f"values that fit {dtype}")
    return result


cpdef cnp.ndarray as_floats(str name, value, cnp.dtype dtype=None):
    """An array of `dtype`; by default float32 for floats of at most 32 bits, and otherwise float64."""
    if dtype is not None:
        return <cnp.ndarray>value if is_ready(value, dtype.type_num) else as_dtype(name, value, dtype)
    if is_ready(value, cnp.NPY_FLOAT32) or is_ready(value, cnp.NPY_FLOAT64):
        return <cnp.ndarray>value
    array = as_numbers(name, value)
    return as_dtype(name, array, FLOAT32 if array.dtype.kind == "f" and array.itemsize <= 4 else FLOAT64)


cpdef cnp.ndarray as_flags(str name, value):
    """A boolean array, from booleans or from numbers that are all 0 or 1."""
    return <cnp.ndarray>value if is_ready(value, cnp.NPY_BOOL) else as_dtype(name, value, BOOL)


cpdef int check_shape(str name, cnp.ndarray array, tuple shape) except -1:
    actual = (<object>array).shape
    if actual != shape:
        raise wrong_shape(name, actual, shape)
    return 0


cpdef cnp.ndarray as_out(str name, value, tuple shape, cnp.dtype dtype):
    """The memory of an `out=` argument, which is written in place and so is never converted."""
    cdef cnp.ndarray array
    if cnp.PyArray_Check(value):
        array = <cnp.ndarray>value
    elif is_tensor(value) and value.device.type == "cpu" and not value.requires_grad:
        array = to_numpy(name, value)
        if cnp.PyArray_SIZE(array) and <size_t>cnp.PyArray_DATA(array) != value.data_ptr():
            raise TypeError(f"{name} must have dtype {dtype}, got {value.dtype}.")
    else:
        raise TypeError(f"{name} must be an array or a CPU tensor without gradients, got {describe(value)}.")
    if array.dtype is not dtype and array.dtype != dtype:
        raise TypeError(f"{name} must have dtype {dtype}, got {array.dtype}.")
    check_shape(name, array, shape)
    if not cnp.PyArray_ISCARRAY(array):
        problem = "a strided or unaligned" if cnp.PyArray_ISWRITEABLE(array) else "a read-only"
        raise ValueError(f"{name} must be writable and C-contiguous, got {problem} array.")
    if array is not value:
        mark_changed(value)
    return array


cpdef int check_apart(str name, cnp.ndarray out, tuple inputs) except -1:
    """Refuse an `out=` that shares memory with one of `inputs`, which are checked arrays or None."""
    for array in inputs:
        if array is not None and overlaps(out, array):
            raise ValueError(f"{name} must have memory of its own, got one that overlaps an argument.")
    return 0


def as_device(str name, device):
    """A torch device that this machine can put tensors on."""
    import torch

    if not isinstance(device, str | int | torch.device):
        raise TypeError(f"{name} must be a torch device such as 'cpu' or 'cuda', got {describe(device)}.")
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise ValueError(
            f"{name} must be an available torch device, got {describe(device)}: {reason}"
        ) from None


cpdef first_tensor(first, second):
    """The argument whose kind a result takes: a tensor, if either is one."""
    return first if not cnp.PyArray_CheckExact(first) and is_tensor(first) else second


cpdef in_kind(cnp.ndarray result, like):
    """`result` as a tensor on the device of `like` if that is a tensor, and otherwise as it is."""
    if cnp.PyArray_CheckExact(like) or not is_tensor(like):
        return result
    return from_numpy(result) if like.is_cpu else to_tensor(result, like.device)
