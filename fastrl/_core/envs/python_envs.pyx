"""Steps environments that are written in Python, and writes their results into the rows of a batch."""

import numpy as np

from fastrl._core.checks import as_array, as_dtype

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

cnp.import_array()

cdef frozenset SCALARS = frozenset([bool, int, float, np.bool_, np.int64, np.float32, np.float64])
cdef object INT64 = np.int64


cdef inline object as_scalar(str name, value):
    """A reward or a flag, which an environment may give as an array, a tensor or a list of one."""
    if type(value) is float or type(value) is bool or type(value) in SCALARS:
        return value
    array = as_array(name, value)
    if array.size != 1:
        raise ValueError(f"{name} must be one number, got shape {array.shape}.")
    return array.item()


@cython.final
cdef class Column:
    """Where the part of each observation at `path` goes: into a row of `array`, or with None, the reply."""

    cdef tuple path, shape
    cdef str name
    cdef cnp.ndarray array
    cdef Py_ssize_t row_bytes
    cdef bint holds_int

    def __init__(self, path, cnp.ndarray array):
        self.path, self.array = tuple(path), array
        self.name = "The observation" + "".join([f"[{key!r}]" for key in path])
        if array is not None:
            self.shape, self.row_bytes = (<object>array).shape[1:], array.nbytes // len(array)
            self.holds_int = array.ndim == 1 and array.dtype == INT64

    cdef inline bint fits(self, value) noexcept:
        if not (cnp.PyArray_CheckExact(value) and cnp.PyArray_IS_C_CONTIGUOUS(value)):
            return False
        cdef cnp.ndarray given = <cnp.ndarray>value
        cdef int axis, ndim = cnp.PyArray_NDIM(given)
        if ndim + 1 != cnp.PyArray_NDIM(self.array) or not cnp.PyArray_EquivArrTypes(given, self.array):
            return False
        for axis in range(ndim):
            if cnp.PyArray_DIM(given, axis) != cnp.PyArray_DIM(self.array, axis + 1):
                return False
        return True

    cdef int write(self, Py_ssize_t row, value) except -1:
        cdef char* target = cnp.PyArray_BYTES(self.array) + row * self.row_bytes
        cdef int overflow = 0
        if self.holds_int and (type(value) is int or type(value) is INT64):
            (<int64_t*>target)[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
            if not overflow:
                return 0
        if not self.fits(value):
            value = as_dtype(self.name, value, self.array.dtype)
        if self.fits(value):
            memcpy(target, cnp.PyArray_DATA(value), self.row_bytes)
        elif value.shape == self.shape:
            self.array[row, ...] = value
        else:
            raise ValueError(f"{self.name} has shape {value.shape}, but its space has shape {self.shape}.")


@cython.final
cdef class PythonEnvs:
    """Environments `first`, `first + 1` and so on. Each array is contiguous, with a row for each of them.

    `reset` and `step` return what the arrays cannot hold, passed through `pack`: a list of (environment,
    info), and one of (environment, number of the column, value).

    Attributes:
        current: The environment that was called last, and so the one that raised an error.
    """

    cdef readonly Py_ssize_t current
    cdef Py_ssize_t first
    cdef list envs, columns, infos, values
    cdef double[::1] rewards
    cdef uint8_t[::1] terminated, truncated
    cdef bint same_step
    cdef object pack

    def __init__(self, envs, first, rewards, terminated, truncated, columns, same_step, pack):
        self.envs, self.first, self.same_step, self.pack = list(envs), first, same_step, pack
        self.rewards = rewards
        self.terminated, self.truncated = terminated.view(np.uint8), truncated.view(np.uint8)
        self.columns = [Column(path, array) for path, array in columns]

    def reset(self, seeds, options, mask):
        cdef Py_ssize_t row
        self.infos, self.values = [], []
        for row, env in enumerate(self.envs):
            if mask[row]:
                self.current = self.first + row
                given = {} if options[row] is None else {"options": options[row]}  # some take no options
                obs, info = env.reset(seed=seeds[row], **given)
                self.terminated[row] = self.truncated[row] = False
                self.record(row, obs, info)
        return self.infos, self.values

    def step(self, actions):
        cdef Py_ssize_t row
        self.infos, self.values = [], []
        for row, env in enumerate(self.envs):
            self.current = self.first + row
            if (self.terminated[row] or self.truncated[row]) and not self.same_step:
                obs, info = env.reset()
                self.rewards[row] = self.terminated[row] = self.truncated[row] = 0
            else:
                obs, reward, terminated, truncated, info = env.step(actions[row])
                self.rewards[row] = float(as_scalar("The reward", reward))
                self.terminated[row] = bool(as_scalar("terminated", terminated))
                self.truncated[row] = bool(as_scalar("truncated", truncated))
                if (self.terminated[row] or self.truncated[row]) and self.same_step:
                    self.infos.append((self.current, self.pack({"final_obs": obs, "final_info": info})))
                    obs, info = env.reset()
            self.record(row, obs, info)
        return self.infos, self.values

    cdef int record(self, Py_ssize_t row, obs, info) except -1:
        cdef Column column
        cdef Py_ssize_t number
        for number, column in enumerate(self.columns):
            value = obs
            for key in column.path:
                value = value[key]
            if column.array is None:
                self.values.append((self.current, number, self.pack(value)))
            else:
                column.write(row, value)
        if info:
            self.infos.append((self.current, self.pack(info)))
