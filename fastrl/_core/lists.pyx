"""Lists of Python numbers as float64 arrays. NumPy takes ten times as long, as it first looks for a shape."""

import numpy as np

cimport cython
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_AsDouble, PyFloat_CheckExact


cdef inline double number(value) except? -1:
    return PyFloat_AS_DOUBLE(value) if PyFloat_CheckExact(value) else PyFloat_AsDouble(value)


def stack_rows(rows, Py_ssize_t width):
    """(B, width), from B lists or other array-likes of that many numbers."""
    cdef tuple given = tuple(rows)
    cdef Py_ssize_t i, j
    table = np.empty((len(given), width))
    cdef double[:, ::1] cells = table
    for i, row in enumerate(given):
        if type(row) is list and len(row) == width:
            for j in range(width):
                with cython.boundscheck(True):  # a number's __float__ may shorten the list
                    value = (<list>row)[j]
                cells[i, j] = number(value)
        elif (array := np.asarray(row, np.float64)).shape == (width,):
            table[i] = array
        else:
            raise ValueError(f"each row must have {width} numbers, got shape {array.shape}.")
    return table


def stack_pairs(lists):
    """(2, B, the longest), from B lists of pairs: the first numbers and the second, padded with zeros."""
    cdef list given = [tuple(each) for each in lists]
    cdef Py_ssize_t i, j
    cdef tuple pairs
    table = np.zeros((2, len(given), max(map(len, given), default=0)))
    cdef double[:, :, ::1] cells = table
    for i, pairs in enumerate(given):
        for j, (first, second) in enumerate(pairs):
            cells[0, i, j], cells[1, i, j] = number(first), number(second)
    return table
