"""Gymnasium's layout of a vector environment's infos: for each key a column, and under "_key" a mask."""

from copy import deepcopy

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memcpy

cnp.import_array()

cdef object NUMBER = np.number, INTEGERS = (int, np.integer)


def snapshot(value):
    """In place of a pickle: a copy of the containers that an environment may fill again at its next step."""
    return copied(value, 0)


cdef object copied(value, int depth):
    kind = type(value)
    check_depth(depth)
    if kind is float or kind is int:
        return value
    if kind is dict:
        return {key: copied(item, depth + 1) for key, item in (<dict>value).items()}
    if cnp.PyArray_CheckExact(value):
        return cnp.PyArray_NewCopy(value, cnp.NPY_CORDER)
    if kind is list or kind is set:
        return value.copy()
    if kind is tuple:
        return tuple([copied(item, depth + 1) for item in value])
    return deepcopy(value) if isinstance(value, (dict, tuple)) else value


def merge_infos(dict infos, Py_ssize_t num_envs):
    """The infos of the environments with these indices, each below `num_envs`, as one.

    Gymnasium casts each value to the dtype and shape of the first, so it loses or refuses those that differ.
    Here the column widens instead: to a common dtype, or else to objects.
    """
    return merge(infos, num_envs, 0)


cdef inline int check_depth(int depth) except -1:
    """Python's recursion limit does not guard the C stack here."""
    if depth > 200:
        raise ValueError("An info must not hold itself, or be nested over 200 deep.")


cdef dict merge(dict infos, Py_ssize_t num_envs, int depth):
    cdef dict by_key = {}, merged = {}, values
    cdef cnp.ndarray present
    check_depth(depth)
    for index, info in infos.items():
        for key, value in info.items():
            values = by_key.get(key)
            if values is None:
                by_key[key] = values = {}
            values[index] = value
    for key, values in by_key.items():
        present = zeros(num_envs, cnp.NPY_BOOL)
        for index in values:
            cnp.PyArray_BYTES(present)[<Py_ssize_t>index] = True
        merged[key] = objects(values, num_envs) if key == "final_obs" else column(values, num_envs, depth)
        merged[f"_{key}"] = present
    return merged


cdef inline cnp.ndarray zeros(cnp.npy_intp size, int type_number):
    return cnp.PyArray_ZEROS(1, &size, type_number, 0)


cdef object column(dict values, Py_ssize_t num_envs, int depth):
    cdef list items = list(values.values())
    first = items[0]
    if isinstance(first, dict) and all([isinstance(item, dict) for item in items]):
        return merge(values, num_envs, depth + 1)
    kind = type(first)
    if not (kind is float or kind is int or kind is bool or isinstance(first, (cnp.ndarray, NUMBER))):
        return objects(values, num_envs)
    try:
        result = uniform_column(values, first, num_envs)
        if result is None:
            rows = np.array(items)
            if keeps_values(rows, items):
                result = np.zeros((num_envs, *rows.shape[1:]), rows.dtype)
                result[list(values)] = rows
    except (RuntimeError, TypeError, ValueError):  # such as shapes that differ
        result = None
    return objects(values, num_envs) if result is None else result


cdef cnp.ndarray uniform_column(dict values, first, Py_ssize_t num_envs):
    """The usual case, in which all are numbers of one type or arrays of one layout; otherwise None."""
    cdef cnp.ndarray result, like
    cdef Py_ssize_t index, nbytes
    kind = type(first)
    for value in values.values():
        if type(value) is not kind or (kind is int and (<object>value).bit_length() > 63):
            return None
    if isinstance(first, float):
        result = zeros(num_envs, cnp.NPY_FLOAT64)
        for index, value in values.items():
            (<double*>cnp.PyArray_DATA(result))[index] = value
    elif kind is int:
        result = zeros(num_envs, cnp.NPY_INT64)
        for index, value in values.items():
            (<int64_t*>cnp.PyArray_DATA(result))[index] = value
    elif not isinstance(first, cnp.ndarray):
        if kind is not bool and first.dtype.kind not in "iufc":
            return None
        result = np.zeros(num_envs, kind)
        for index, value in values.items():
            result[index] = value
    elif cnp.PyArray_CheckExact(first) and cnp.PyArray_ISNUMBER(first):
        like, nbytes = first, cnp.PyArray_NBYTES(first)
        result = np.zeros((num_envs, *first.shape), first.dtype)
        for index, value in values.items():
            if not (cnp.PyArray_SAMESHAPE(value, like) and cnp.PyArray_EquivArrTypes(value, like)):
                return None
            value = cnp.PyArray_GETCONTIGUOUS(value)
            memcpy(cnp.PyArray_BYTES(result) + index * nbytes, cnp.PyArray_DATA(value), nbytes)
    else:
        return None
    return result


cdef bint keeps_values(rows, list items) except -1:
    """NumPy turns numbers beside text into text, and integers that share no integer dtype into floats."""
    kind = rows.dtype.kind
    if kind == "f":
        return not all([isinstance(item, INTEGERS) for item in items])
    return kind in "biuc" or all([np.asarray(item).dtype.kind == kind for item in items])


cdef cnp.ndarray objects(dict values, cnp.npy_intp num_envs):
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &num_envs, cnp.NPY_OBJECT, 0)  # of None
    for index, value in values.items():
        result[index] = value
    return result
