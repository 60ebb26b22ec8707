"""Where each field lies in a row, and how a caller's values become the fields' bytes."""

import numpy as np

from fastrl._core.checks import refuse_values
from fastrl._core.memory import allocate, check_fits

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.long cimport PyLong_Check
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t

from fastrl._core.checks cimport as_dtype, as_out, check_shape, has_dims, is_ready
from fastrl._core.results cimport new_result

cnp.import_array()

cdef extern from "numpy/arrayscalars.h":
    """
    #define SCALAR_VALUE(value, kind) PyArrayScalar_VAL(value, kind)
    #define FLOAT32_VALUE(value) SCALAR_VALUE(value, Float)
    #define LONG_VALUE(value) SCALAR_VALUE(value, Long)
    #define BOOL_VALUE(value) SCALAR_VALUE(value, Bool)
    """
    PyTypeObject PyFloatArrType_Type, PyDoubleArrType_Type, PyLongArrType_Type, PyBoolArrType_Type
    float FLOAT32_VALUE(object value)
    long LONG_VALUE(object value)
    unsigned char BOOL_VALUE(object value)
    long long PyLong_AsLongLongAndOverflow(object value, int* overflow)

cdef Py_ssize_t SURELY_FITS = 1 << 26, STRETCH_BYTES = 1 << 25
cdef dict RULES = {None: ANY, "finite": FINITE, "non-negative": NON_NEGATIVE, "binary": BINARY}


cdef inline bint put_real(double number, int type_number, char* to, Py_ssize_t at) noexcept:
    if type_number == cnp.NPY_FLOAT32 and fabs(number) <= FLT_MAX:
        (<float*>to)[at] = <float>number
    elif type_number == cnp.NPY_FLOAT64:
        (<double*>to)[at] = number
    else:
        return False
    return True


cdef inline bint put_integer(int64_t number, int type_number, char* to, Py_ssize_t at) noexcept:
    if type_number == cnp.NPY_INT64:
        (<int64_t*>to)[at] = number
    elif type_number == cnp.NPY_INT32 and number == <int32_t>number:
        (<int32_t*>to)[at] = <int32_t>number
    elif type_number == cnp.NPY_BOOL and 0 <= number <= 1:
        (<uint8_t*>to)[at] = <uint8_t>number
    elif type_number == cnp.NPY_UINT8 and 0 <= number <= 255:
        (<uint8_t*>to)[at] = <uint8_t>number
    else:
        return put_real(<double>number, type_number, to, at)
    return True


cdef inline bint put_number(value, int type_number, char* to, Py_ssize_t at) noexcept:
    """Store a plain number as element `at`. False leaves anything less usual to NumPy."""
    cdef PyTypeObject* kind = Py_TYPE(value)
    cdef int overflow
    cdef int64_t integer
    if PyFloat_CheckExact(value) or kind == &PyDoubleArrType_Type:
        return put_real(PyFloat_AS_DOUBLE(value), type_number, to, at)
    if PyLong_Check(value):
        integer = PyLong_AsLongLongAndOverflow(value, &overflow)
        return not overflow and put_integer(integer, type_number, to, at)
    if kind == &PyFloatArrType_Type:
        return put_real(FLOAT32_VALUE(value), type_number, to, at)
    if kind == &PyLongArrType_Type:
        return put_integer(LONG_VALUE(value), type_number, to, at)
    return kind == &PyBoolArrType_Type and put_integer(BOOL_VALUE(value), type_number, to, at)


cdef inline bint put_list(values, const Format* form, char* to) noexcept:
    if form.ndim != 1 or PySequence_Fast_GET_SIZE(values) != form.count:
        return False
    cdef PyObject** items = PySequence_Fast_ITEMS(values)
    cdef Py_ssize_t i = 0, count = form.count
    cdef double number
    if form.type_number == cnp.NPY_FLOAT32:
        while i < count and PyFloat_CheckExact(<object>items[i]):
            number = PyFloat_AS_DOUBLE(<object>items[i])
            if fabs(number) > FLT_MAX:
                return False
            (<float*>to)[i] = <float>number
            i += 1
    for i in range(i, count):
        if not put_number(<object>items[i], form.type_number, to, i):
            return False
    return True


cdef class Layout:
    """Fields packed into rows of `stride` bytes, the most strictly aligned first so that none is padded."""

    def __cinit__(self, fields):
        self.fields = tuple(fields)
        self.names = tuple([field.name for field in self.fields])
        self.dtypes = tuple([field.dtype for field in self.fields])
        self.width = len(self.fields)
        self.formats = <Format*>PyMem_Calloc(self.width, sizeof(Format))
        self.columns = <Column*>PyMem_Calloc(self.width, sizeof(Column))
        if self.formats == NULL or self.columns == NULL:
            raise MemoryError
        alignments = [dtype.alignment for dtype in self.dtypes]
        alignment = max(alignments)
        stride = max(sum([field.nbytes for field in self.fields]), 1)
        stride += -stride % alignment
        self.owned = [allocate("one row of these fields", stride)]
        self.scratch = cnp.PyArray_BYTES(self.owned[0])
        self.stride, self.stretch = stride, 1 + STRETCH_BYTES // (stride + 64)

        cdef Py_ssize_t index, offset = 0
        cdef Format* form
        for index in np.argsort(np.negative(alignments), kind="stable"):
            field = self.fields[index]
            self.columns[index].offset = offset
            self.columns[index].nbytes = field.nbytes
            offset += self.columns[index].nbytes
            form = &self.formats[index]
            form.type_number = field.dtype.num if field.dtype.kind in "biufc" else cnp.NPY_NOTYPE
            form.ndim = len(field.shape)
            for axis, length in enumerate(field.shape, 1):
                form.dims[axis] = length
            form.count = self.columns[index].nbytes // field.dtype.itemsize
            form.rule = RULES[field.rule]
            if field.bounds is not None:
                self.owned.append(np.array(field.bounds, np.int64, order="C"))
                form.rule = BOUNDED
                form.bounds = <const int64_t*>cnp.PyArray_DATA(self.owned[len(self.owned) - 1])
            self.has_rules |= form.rule != ANY

    def __dealloc__(self):
        PyMem_Free(self.formats)
        PyMem_Free(self.columns)

    cdef tuple ordered(self, tuple values, dict named):
        """One value for each field, from values given in field order and by name."""
        if not named and len(values) == self.width:
            return values
        if len(values) + len(named) == self.width:
            try:
                return values + tuple([named[name] for name in self.names[len(values):]])
            except KeyError:
                pass
        open_names = self.names[len(values):]
        problems = [f"no value for {name}" for name in open_names if name not in named]
        problems += [f"an unexpected {name}=" for name in named if name not in open_names]
        came = ", ".join(problems) or f"{len(values)} values"
        raise TypeError(f"Expected one value for each of {', '.join(self.names)}; got {came}.")

    cdef stage(self, PyObject** values, Py_ssize_t rows, const char* valid):
        """Check one value for each field, and point `columns` at their bytes.

        Each value has a leading axis of `rows`, unless that is ONE_ROW. Rules are not applied to rows whose
        `valid` is 0. The pointers hold while the caller keeps the returned object and runs no Python code;
        until then no other thread runs either, which is what makes a write atomic.
        """
        arrays = None
        if not self.point_at(values, rows):
            arrays = self.converted(values, rows)
        if not self.has_rules:
            return arrays
        cdef Py_ssize_t index, row, count = 1 if rows == ONE_ROW else rows
        cdef Column* column
        for index in range(self.width):
            column = &self.columns[index]
            if self.formats[index].rule == ANY or self.keeps_rule(index, column.array, count):
                continue
            for row in range(count):
                if valid == NULL or valid[row]:
                    if not self.keeps_rule(index, column.array + row * column.nbytes, 1):
                        self.refuse(index, <object>values[index], None if rows == ONE_ROW else row)
        return arrays

    cdef bint point_at(self, PyObject** values, Py_ssize_t rows) noexcept:
        """The quick way, for values that need no help from NumPy."""
        cdef Py_ssize_t index
        cdef Format* form
        cdef Column* column
        cdef int single = rows == ONE_ROW
        for index in range(self.width):
            form, column = &self.formats[index], &self.columns[index]
            value = <object>values[index]
            if is_ready(value, form.type_number):
                form.dims[0] = rows
                if not has_dims(<cnp.ndarray>value, form.ndim + 1 - single, form.dims + single):
                    return False
                column.array = cnp.PyArray_BYTES(<cnp.ndarray>value)
                continue
            if not single:
                return False
            column.array = self.scratch + column.offset
            if type(value) is list or type(value) is tuple:
                if not put_list(value, form, column.array):
                    return False
            elif form.ndim or not put_number(value, form.type_number, column.array, 0):
                return False
        return True

    cdef tuple converted(self, PyObject** values, Py_ssize_t rows):
        cdef Py_ssize_t index
        cdef cnp.ndarray array
        arrays = []
        for index in range(self.width):
            array = as_dtype(self.names[index], <object>values[index], self.dtypes[index])
            shape = self.fields[index].shape
            check_shape(self.names[index], array, shape if rows == ONE_ROW else (rows, *shape))
            arrays.append(array)
        result = tuple(arrays)
        for index in range(self.width):
            self.columns[index].array = cnp.PyArray_BYTES(<cnp.ndarray>result[index])
        return result

    cdef bint keeps_rule(self, Py_ssize_t index, const char* data, Py_ssize_t rows) noexcept:
        cdef const Format* form = &self.formats[index]
        cdef const float* reals = <const float*>data
        cdef const int64_t* integers = <const int64_t*>data
        cdef float low = 0 if form.rule == NON_NEGATIVE else -FLT_MAX
        cdef Py_ssize_t i, _row, count = form.count
        cdef int kept = 1
        if form.rule == BOUNDED:
            for _row in range(rows):
                for i in range(count):
                    kept &= (integers[i] >= form.bounds[i]) & (integers[i] <= form.bounds[count + i])
                integers += count
        elif form.rule == BINARY:
            for i in range(rows * count):
                kept &= (reals[i] == 0) | (reals[i] == 1)
        elif form.rule != ANY:
            for i in range(rows * count):
                kept &= (reals[i] >= low) & (reals[i] <= FLT_MAX)
        return kept

    def checked(self, Py_ssize_t index, value, Py_ssize_t rows):
        """`rows` values of one field as an array, refused as they would be by `stage`."""
        field = self.fields[index]
        array = as_dtype(field.name, value, field.dtype)
        check_shape(field.name, array, (rows, *field.shape))
        if not self.keeps_rule(index, cnp.PyArray_BYTES(array), rows):
            self.refuse(index, array, None)
        return array

    cdef refuse(self, Py_ssize_t index, value, row):
        """Say how a value, or one row of it, breaks its field's rule."""
        field = self.fields[index]
        name, array = field.name, as_dtype(field.name, value, field.dtype)
        if row is not None:
            name, array = f"{name}[{row}]", array[row, ...]
        if field.bounds is not None:
            low, high = field.bounds
            wrong, expected = (array < low) | (array > high), f"integers from {low} to {high}"
        elif field.rule == "binary":
            wrong, expected = (array != 0) & (array != 1), "only 0 or 1"
        elif field.rule == "non-negative":
            wrong, expected = ~np.isfinite(array) | (array < 0), "finite numbers of at least 0"
        else:
            wrong, expected = ~np.isfinite(array), "finite numbers"
        refuse_values(name, array, wrong, expected)
        raise ValueError(f"{name} changed while it was being checked.")

    cdef list results(self, Py_ssize_t rows, out):
        """An array for each field of a batch: new ones, or the memory of those in `out`."""
        cdef Py_ssize_t i
        if rows > SURELY_FITS // (self.stride + 16):
            check_fits(f"batch_size {rows}", <object>rows * (self.stride + 16))
        return [self.result(i, rows, None if out is None else out[i]) for i in range(self.width)]

    cdef cnp.ndarray result(self, Py_ssize_t index, Py_ssize_t rows, out):
        """An array for `rows` values of a field: a new one, or the memory of `out` unless that is None."""
        cdef cnp.dtype dtype = <cnp.dtype>self.dtypes[index]
        if out is not None:
            return as_out(f"out.{self.names[index]}", out, (rows, *self.fields[index].shape), dtype)
        cdef Format* form = &self.formats[index]
        form.dims[0] = rows
        return new_result(dtype, form.ndim + 1, form.dims)

    def views(self, cnp.ndarray memory not None, Py_ssize_t rows):
        """Each field of the rows in `memory`, as a writable strided array."""
        table = memory[:rows * self.stride].reshape(rows, self.stride)
        views = {}
        for index, field in enumerate(self.fields):
            offset = self.columns[index].offset
            raw = table[:, offset:offset + field.nbytes]
            views[field.name] = raw.view(field.dtype).reshape(rows, *field.shape)
        return views
