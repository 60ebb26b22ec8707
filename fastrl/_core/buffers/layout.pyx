"""Where each field lies in a row, and how a caller's values become the fields' bytes."""

import sys
from math import prod

import numpy as np

from fastrl._core.buffers.files import stored_array
from fastrl._core.checks import refuse_values
from fastrl._core.memory import check_fits

cimport cython
cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.long cimport PyLong_Check
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabs, isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from fastrl._core.buffers.storage cimport Column, Storage
from fastrl._core.checks cimport as_array, as_dtype, as_out, check_shape, has_dims, is_ready
from fastrl._core.cpu cimport simd_level
from fastrl._core.results cimport new_result

cnp.import_array()

cdef extern from "numpy/arrayscalars.h":
    """
    #define SCALAR_VALUE(value, kind) PyArrayScalar_VAL(value, kind)
    #define FLOAT32_VALUE(value) SCALAR_VALUE(value, Float)
    #define LONG_VALUE(value) SCALAR_VALUE(value, Long)
    #define INT_VALUE(value) SCALAR_VALUE(value, Int)
    #define BOOL_VALUE(value) SCALAR_VALUE(value, Bool)
    """
    PyTypeObject PyFloatArrType_Type, PyDoubleArrType_Type, PyLongArrType_Type, PyIntArrType_Type
    PyTypeObject PyBoolArrType_Type
    float FLOAT32_VALUE(object value)
    long LONG_VALUE(object value)
    int INT_VALUE(object value)
    unsigned char BOOL_VALUE(object value)
    long long PyLong_AsLongLongAndOverflow(object value, int* overflow)

cdef extern from "buffers/values.h":
    ctypedef struct View:
        const char* data
        int type_number, ndim
        bint contiguous
        const cnp.npy_intp* dims

    PyTypeObject* tensor_type
    void learn_tensor_type(object kind)
    bint view_array(cnp.ndarray array, View* view)
    bint view_tensor(object value, View* view)
    bint convert(char* to, int to_type, Py_ssize_t count, Py_ssize_t nbytes, const View* view, int level)

cdef Py_ssize_t SURELY_FITS = 1 << 26, CHUNK_BYTES = 1 << 25
cdef float ROUNDING = 1e-6  # a few steps of a float32 near 1, such as a sum of probabilities
cdef dict RULES = {
    None: ANY, "finite": FINITE, "non-negative": NON_NEGATIVE, "binary": BINARY, "masked": MASKED
}


cdef inline bint put_real(double number, int type_number, char* to, Py_ssize_t at) noexcept:
    if type_number == cnp.NPY_FLOAT32 and (fabs(number) <= FLT_MAX or not isfinite(number)):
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
    if kind == &PyIntArrType_Type:
        return put_integer(INT_VALUE(value), type_number, to, at)
    return kind == &PyBoolArrType_Type and put_integer(BOOL_VALUE(value), type_number, to, at)


cdef inline bint view_of(value, View* view) noexcept:
    return view_array(<cnp.ndarray>value, view) if cnp.PyArray_CheckExact(value) else view_tensor(value, view)


cdef inline bint same_dims(const cnp.npy_intp* a, const cnp.npy_intp* b, int ndim) noexcept:
    cdef int axis
    for axis in range(ndim):
        if a[axis] != b[axis]:
            return False
    return True


cdef inline bint has_shape(const View* view, Py_ssize_t rows, const FieldInfo* info) noexcept:
    cdef int axis, lead = rows != ONE_ROW
    if view.ndim == lead + info.ndim:
        return (not lead or view.dims[0] == rows) and same_dims(view.dims + lead, info.dims, info.ndim)
    if lead or not info.squeeze:
        return False
    for axis in range(view.ndim - 1):
        if view.dims[axis] != 1:
            return False
    return info.count == (view.dims[view.ndim - 1] if view.ndim else 1)


cdef inline bint stage_plain_row(Layout layout, PyObject** values, Scratch* scratch) noexcept:
    """The usual case of `stage`, in one pass: ready arrays, flat lists and numbers that obey the rules."""
    cdef Py_ssize_t index, width = layout.width, used = 2 * width
    cdef const FieldInfo* info = layout.infos
    cdef char* data
    if 2 * width > STACK_WORDS:
        return False
    for index in range(width):
        if is_ready(<object>values[index], info.type_number):
            if not has_dims(<cnp.ndarray>values[index], info.ndim, info.dims):
                return False
            data = cnp.PyArray_BYTES(<cnp.ndarray>values[index])
        elif info.ndim == 1 and type(<object>values[index]) is list:
            data, used = <char*>(scratch.on_stack + used), used + ((info.nbytes + 15) >> 4 << 1)
            if used > STACK_WORDS or not put_list(<object>values[index], info.count, info, 1, info.count,
                                                  info.nbytes, data):
                return False
        else:
            data = <char*>(scratch.on_stack + width + index)
            if info.ndim or not put_number(<object>values[index], info.type_number, data, 0):
                return False
        if info.rule == FINITE and info.count == 1:
            if not isfinite((<float*>data)[0]):
                return False
        elif info.rule != ANY and not Layout.obeys_rule(layout, index, data, 1):
            return False
        scratch.on_stack[index] = data
        info += 1
    scratch.arrays = scratch.on_stack
    return True


cdef bint put_item(value, const FieldInfo* info, int axis, Py_ssize_t count, Py_ssize_t nbytes,
                   char* to) noexcept:
    """Store a number, an array or a list as the `count` elements along a field's axes from `axis` on."""
    cdef View view
    if view_of(value, &view):
        return (
            view.ndim == info.ndim - axis
            and same_dims(view.dims, info.dims + axis, view.ndim)
            and convert(to, info.type_number, count, nbytes, &view, simd_level())
        )
    if axis == info.ndim:
        return put_number(value, info.type_number, to, 0)
    return put_list(value, info.dims[axis], info, axis + 1, count, nbytes, to)


cdef bint put_list(values, Py_ssize_t length, const FieldInfo* info, int axis, Py_ssize_t count,
                   Py_ssize_t nbytes, char* to) noexcept:
    """Store a list of `length` items for `put_item`, which together have `count` elements."""
    if not (type(values) is list or type(values) is tuple) or PySequence_Fast_GET_SIZE(values) != length:
        return False
    cdef PyObject** items = PySequence_Fast_ITEMS(values)
    cdef Py_ssize_t i = 0
    cdef double number
    if axis == info.ndim:
        while info.type_number == cnp.NPY_FLOAT32 and i < length and PyFloat_CheckExact(<object>items[i]):
            number = PyFloat_AS_DOUBLE(<object>items[i])
            if fabs(number) > FLT_MAX:
                break
            (<float*>to)[i] = <float>number
            i += 1
        while i < length and put_number(<object>items[i], info.type_number, to, i):
            i += 1
    if i == length:
        return True
    count, nbytes = count // length, nbytes // length
    for i in range(i, length):  # reading a tensor may run Python code, which might change the list
        if PySequence_Fast_GET_SIZE(values) != length:
            return False
        if not put_item(values[i], info, axis, count, nbytes, to + i * nbytes):
            return False
    return True


cdef inline bint all_within(const int64_t* values, Py_ssize_t count, int64_t low,
                            int64_t high) noexcept nogil:
    """By signs, since the baseline CPU's vectors cannot compare int64. False for a range beyond 2**63."""
    cdef uint64_t above, signs = 0, span = <uint64_t>high - <uint64_t>low
    cdef Py_ssize_t i
    for i in range(count):
        above = <uint64_t>values[i] - <uint64_t>low
        signs |= above | (span - above)
    return low <= high and not (signs | span) >> 63


cdef inline bint finite_or_masked(const float* values, const float* mask, Py_ssize_t count) noexcept:
    cdef Py_ssize_t i
    cdef int obeyed = 1
    for i in range(count):
        obeyed &= (fabs(values[i]) <= FLT_MAX) | ((values[i] == -INFINITY) & (mask[i] == 0))
    return obeyed


cdef cnp.ndarray without_rounding_errors(const float* values, cnp.npy_intp count):
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &count, cnp.NPY_FLOAT32, 0)
    cdef Py_ssize_t i
    for i in range(count):
        (<float*>cnp.PyArray_DATA(result))[i] = 0 if -ROUNDING <= values[i] < 0 else values[i]
    return result


@cython.final
cdef class Layout:
    """Fields packed into rows of `stride` bytes, the most strictly aligned first so that none is padded.

    It never changes: what a call needs beyond it is in that call's `Scratch`.
    """

    def __cinit__(self, fields):
        self.fields = tuple(fields)
        self.names = tuple([field.name for field in self.fields])
        self.dtypes = tuple([field.dtype for field in self.fields])
        self.width = len(self.fields)
        self.infos = <FieldInfo*>PyMem_Calloc(self.width, sizeof(FieldInfo))
        self.columns = <Column*>PyMem_Calloc(self.width, sizeof(Column))
        if self.infos == NULL or self.columns == NULL:
            raise MemoryError
        alignments = [dtype.alignment for dtype in self.dtypes]
        alignment = max(alignments)
        stride = max(sum([field.nbytes for field in self.fields]), 1)
        stride += -stride % alignment
        check_fits("one row of these fields", stride)
        self.stride, self.chunk_rows = stride, 1 + CHUNK_BYTES // (stride + 64)
        self.bounds = []

        cdef Py_ssize_t index, offset = 0
        cdef FieldInfo* info
        for index in np.argsort(np.negative(alignments), kind="stable"):
            field = self.fields[index]
            self.columns[index].offset = offset
            self.columns[index].nbytes = field.nbytes
            offset += self.columns[index].nbytes
            info = &self.infos[index]
            info.type_number = field.dtype.num if field.dtype.kind in "biufc" else cnp.NPY_NOTYPE
            info.ndim = len(field.shape)
            for axis, length in enumerate(field.shape):
                info.dims[axis] = length
            info.count = self.columns[index].nbytes // field.dtype.itemsize
            info.nbytes, info.squeeze = field.nbytes, field.squeeze
            info.rule = RULES[field.rule]
            if field.bounds is not None:
                bounds = np.array(field.bounds, np.int64, order="C")
                self.bounds.append(bounds)
                info.rule, info.bounds = BOUNDED, integers(bounds)
            self.has_rules |= info.rule != ANY

    def __dealloc__(self):
        PyMem_Free(self.infos)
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

    cdef stage(self, PyObject** values, Py_ssize_t rows, const char* valid, Scratch* scratch):
        """Check one value for each field, and point `scratch.arrays` at their bytes.

        Each value has a leading axis of `rows`, unless that is ONE_ROW. Rules are not applied to rows whose
        `valid` is 0. The pointers hold while the caller keeps the values and the returned object.
        """
        if rows == ONE_ROW and stage_plain_row(self, values, scratch):
            return None
        owner = self.read(values, rows, scratch)
        if not self.has_rules:
            return owner
        mended = self.apply_rules(scratch.arrays, rows, valid)
        return owner if mended is None else (owner, mended)

    cdef read(self, PyObject** values, Py_ssize_t rows, Scratch* scratch):
        """The first half of `stage`. A value is read in place, or converted into the rest of `scratch`."""
        cdef object owner = reserve(scratch, self.width)
        cdef Py_ssize_t index, nbytes, count = 1 if rows == ONE_ROW else rows
        cdef cnp.npy_intp words, used = self.width
        cdef const FieldInfo* info
        cdef View view
        cdef char* to
        cdef bint viewed, done
        for index in range(self.width):
            info, value = &self.infos[index], <object>values[index]
            viewed = view_of(value, &view) and has_shape(&view, rows, info)
            if viewed and view.type_number == info.type_number and view.contiguous:
                scratch.arrays[index] = <char*>view.data
                continue
            done = False
            if count <= self.chunk_rows:
                nbytes = count * info.nbytes
                words = (nbytes + 15) >> 4 << 1
                if used + words < STACK_WORDS:
                    to, used = <char*>(scratch.on_stack + used + (used & 1)), used + words
                else:
                    room = cnp.PyArray_EMPTY(1, &words, cnp.NPY_INT64, 0)
                    to, owner = cnp.PyArray_BYTES(room), (owner, room)
                if viewed:
                    done = convert(to, info.type_number, count * info.count, nbytes, &view, simd_level())
                elif rows != ONE_ROW:
                    done = put_list(value, rows, info, 0, rows * info.count, nbytes, to)
                elif info.ndim == 0 or (info.squeeze and info.count == 1):
                    done = put_number(value, info.type_number, to, 0)
                if not done and rows == ONE_ROW and info.ndim:
                    done = put_list(value, info.dims[0], info, 1, info.count, nbytes, to)
            if not done:
                room = self.converted(index, value, rows)
                to, owner = cnp.PyArray_BYTES(room), (owner, room)
            scratch.arrays[index] = to
        return owner

    cdef cnp.ndarray converted(self, Py_ssize_t index, value, Py_ssize_t rows):
        """The slow way, which takes all that is allowed, and says what is wrong with the rest."""
        if tensor_type == NULL and hasattr(sys.modules.get("torch"), "Tensor"):
            learn_tensor_type(sys.modules["torch"].Tensor)
        field = self.fields[index]
        if field.squeeze and rows == ONE_ROW:
            value = as_array(field.name, value)
            value = value.reshape(-1) if prod(value.shape[:value.ndim - 1]) == 1 else value
        cdef cnp.ndarray array = as_dtype(field.name, value, field.dtype)
        check_shape(field.name, array, field.shape if rows == ONE_ROW else (rows, *field.shape))
        return array

    cdef apply_rules(self, char** arrays, Py_ssize_t rows, const char* valid):
        """The second half of `stage`. Returns None, or the owner of mended copies, now in `arrays`."""
        cdef Py_ssize_t index, count = 1 if rows == ONE_ROW else rows
        cdef object owner = None
        for index in range(self.width):
            if self.infos[index].rule != ANY and not self.obeys_rule(index, arrays[index], count):
                owner = owner, self.enforce_rule(index, arrays + index, count, valid, rows != ONE_ROW)
        return owner

    cdef bint obeys_rule(self, Py_ssize_t index, const char* data, Py_ssize_t rows) noexcept nogil:
        """The quick check, which knows none of the exceptions that `enforce_rule` makes."""
        cdef const FieldInfo* info = &self.infos[index]
        cdef const float* reals = <const float*>data
        cdef const int64_t* ints = <const int64_t*>data
        cdef float low = 0 if info.rule == NON_NEGATIVE else -FLT_MAX
        cdef Py_ssize_t i, _row, count = info.count
        cdef int obeyed = 1
        if info.rule == BOUNDED and count == 1 and rows > 8:
            return all_within(ints, rows, info.bounds[0], info.bounds[1])
        if info.rule == BOUNDED:
            for _row in range(rows):
                for i in range(count):
                    obeyed &= (ints[i] >= info.bounds[i]) & (ints[i] <= info.bounds[count + i])
                ints += count
        elif info.rule == BINARY:
            for i in range(rows * count):
                obeyed &= (reals[i] == 0) | (reals[i] == 1)
        elif info.rule != ANY:
            for i in range(rows * count):
                obeyed &= (reals[i] >= low) & (reals[i] <= FLT_MAX)
        return obeyed

    cdef enforce_rule(self, Py_ssize_t index, char** data, Py_ssize_t rows, const char* valid, bint numbered):
        """Refuse the first valid row at `data[0]` that breaks the rule. A mask is at `data[-1]`.

        Returns None, or a mended copy, to which `data[0]` then points.
        """
        cdef const FieldInfo* info = &self.infos[index]
        cdef Py_ssize_t row, at
        mended = None
        if info.rule == NON_NEGATIVE:
            mended = without_rounding_errors(<float*>data[0], rows * info.count)
            data[0] = cnp.PyArray_BYTES(mended)
        for row in range(rows):
            at = row * self.columns[index].nbytes
            if valid != NULL and not valid[row]:
                continue
            if info.rule == MASKED and finite_or_masked(
                <float*>(data[0] + at), <float*>((data - 1)[0] + at), info.count
            ):
                continue
            if not self.obeys_rule(index, data[0] + at, 1):
                self.refuse(index, data, row, numbered)
        return mended

    def checked(self, Py_ssize_t index, values, masks):
        """Rows of one field as `stage` would store them. `masks` is read only under the rule "masked"."""
        field = self.fields[index]
        array = as_dtype(field.name, values, field.dtype)
        check_shape(field.name, array, (len(array), *field.shape))
        cdef char* data[2]
        data[1] = cnp.PyArray_BYTES(array)
        if self.obeys_rule(index, data[1], len(array)):
            return array
        if self.infos[index].rule == MASKED:
            masks = as_dtype("masks", masks, field.dtype)
            check_shape("masks", masks, (<object>array).shape)
            data[0] = cnp.PyArray_BYTES(masks)
        mended = self.enforce_rule(index, data + 1, len(array), NULL, False)
        return array if mended is None else mended.reshape((<object>array).shape)

    cdef refuse(self, Py_ssize_t index, char** data, Py_ssize_t row, bint numbered):
        """Say how a row breaks its field's rule."""
        field = self.fields[index]
        cdef Py_ssize_t start = row * self.columns[index].nbytes, stop = start + self.columns[index].nbytes
        name = f"{field.name}[{row}]" if numbered else field.name
        array = np.frombuffer(data[0][start:stop], field.dtype).reshape(field.shape)
        if field.bounds is not None:
            low, high = field.bounds
            wrong, expected = (array < low) | (array > high), f"integers from {low} to {high}"
        elif field.rule == "binary":
            wrong, expected = (array != 0) & (array != 1), "only 0 or 1"
        elif field.rule == "non-negative":
            wrong, expected = ~np.isfinite(array) | (array < 0), "finite numbers of at least 0"
        elif field.rule == "masked":
            mask = np.frombuffer((data - 1)[0][start:stop], field.dtype).reshape(field.shape)
            wrong = ~np.isfinite(array) & ~(np.isneginf(array) & (mask == 0))
            expected = f"finite numbers, or -inf where {self.names[index - 1]} is 0"
        else:
            wrong, expected = ~np.isfinite(array), "finite numbers"
        refuse_values(name, array, wrong, expected)
        raise ValueError(f"{name} changed while it was being checked.")

    cdef list new_batch(self, Py_ssize_t rows, Py_ssize_t width, out):
        """An array of `rows` values for each of the first `width` fields: new ones, or those in `out`."""
        cdef Py_ssize_t index
        if rows > SURELY_FITS // (self.stride + 16):
            check_fits(f"batch_size {rows}", <object>rows * (self.stride + 16))
        if out is None:
            return [self.new_array(index, rows) for index in range(width)]
        return [
            as_out(f"out.{field.name}", out[index], (rows, *field.shape), field.dtype)
            for index, field in enumerate(self.fields[:width])
        ]

    cdef cnp.ndarray new_array(self, Py_ssize_t index, Py_ssize_t rows):
        cdef const FieldInfo* info = &self.infos[index]
        cdef cnp.npy_intp dims[1 + MAX_DIMS]
        dims[0] = rows
        memcpy(dims + 1, info.dims, sizeof(info.dims))
        return new_result(<cnp.dtype>self.dtypes[index], info.ndim + 1, dims)

    cdef tuple new_storage(self, Storage* storage, files, str name, str what, capacity, spare, int lead):
        """Set up empty `storage`, in memory or in `files`. Returns its bytes, and a view for each field.

        Only `capacity` rows must fit; `spare` more are for a worst case. `lead` is 0, or the bytes of an
        aligned word before each row.
        """
        cdef Py_ssize_t stride = lead + self.stride + (lead - 1 - (self.stride - 1) % lead if lead else 0)
        table = stored_array(files, name, (capacity, stride), np.uint8, what, spare)
        storage.rows, storage.capacity = cnp.PyArray_BYTES(table) + lead, capacity + spare
        storage.columns, storage.width, storage.stride = self.columns, self.width, stride
        views, places = {}, {}
        for index, field in enumerate(self.fields):
            offset = lead + self.columns[index].offset
            raw = table[:, offset:offset + field.nbytes]
            views[field.name] = raw.view(field.dtype).reshape(storage.capacity, *field.shape)
            places[field.name] = {"offset": offset, "dtype": field.dtype.str, "shape": list(field.shape)}
        if files is not None:
            files.describe(name, places)
        return table, views
