/* Reading a caller's arrays and CPU tensors, and converting their elements, without a call into Python.
 *
 * Nothing here raises. Whatever is unusual or wrong makes a function return 0, and `checks.as_dtype`, which
 * defines what is allowed, then converts the value or says why not. */
#ifndef FASTRL_VALUES_H
#define FASTRL_VALUES_H

#include <Python.h>
#include <numpy/arrayobject.h>

#include "buffers/copy.h"
#include "simd/narrow.h"

/* Aligned elements in native byte order. */
typedef struct {
    const char *data;
    int type_number, ndim, contiguous;
    const npy_intp *dims, *strides;
    npy_intp itemsize, stride_unit; /* in bytes */
} View;

FASTRL_INLINE int view_array(PyArrayObject *array, View *view) {
    *view = (View){PyArray_BYTES(array), PyArray_TYPE(array),    PyArray_NDIM(array),     PyArray_IS_C_CONTIGUOUS(array),
                   PyArray_DIMS(array),  PyArray_STRIDES(array), PyArray_ITEMSIZE(array), 1};
    return PyArray_ISBEHAVED_RO(array);
}

/* Version 1 of DLPack's C exchange interface, as far as it is used. `Tensor.numpy()` takes ten times as long
 * as a whole `add`. */
typedef struct {
    char *data;
    int32_t device_type, device_id, ndim;
    uint8_t kind, bits;
    uint16_t lanes;
    npy_intp *dims, *strides;
    uint64_t byte_offset;
} DLTensor;

typedef struct {
    uint32_t major, minor;
    void *previous, *unused[3];
    int (*describe)(void *tensor, DLTensor *out);
} DLExchange;

enum { DL_CPU = 1, DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BOOL = 6 };

static PyTypeObject *tensor_type;
static const DLExchange *tensor_exchange;

/* Have `view_tensor` read instances of exactly this type, if it offers the interface. */
static void learn_tensor_type(PyObject *type) {
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const DLExchange *exchange = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    PyErr_Clear();
    if (exchange && exchange->major == 1 && exchange->describe && sizeof(npy_intp) == 8) tensor_exchange = exchange;
    Py_INCREF(type); /* like the capsule, it is kept for good */
    tensor_type = (PyTypeObject *)type;
}

static int is_negated(PyObject *tensor) {
    PyObject *answer = PyObject_CallMethod(tensor, "is_neg", NULL);
    Py_XDECREF(answer);
    if (!answer) PyErr_Clear();
    return answer != Py_False;
}

FASTRL_INLINE int view_tensor(PyObject *tensor, View *view) {
    DLTensor t;
    if (Py_TYPE(tensor) != tensor_type || !tensor_exchange) return 0;
    if (tensor_exchange->describe(tensor, &t)) return PyErr_Clear(), 0;
    if (t.device_type != DL_CPU || t.lanes != 1 || !t.data || (t.ndim && !t.strides)) return 0;
    int type_number;
    switch (t.kind << 8 | t.bits) {
    case DL_FLOAT << 8 | 32: type_number = NPY_FLOAT32; break;
    case DL_FLOAT << 8 | 64: type_number = NPY_FLOAT64; break;
    case DL_FLOAT << 8 | 16: type_number = NPY_FLOAT16; break;
    case DL_INT << 8 | 64: type_number = NPY_INT64; break;
    case DL_INT << 8 | 32: type_number = NPY_INT32; break;
    case DL_INT << 8 | 16: type_number = NPY_INT16; break;
    case DL_INT << 8 | 8: type_number = NPY_INT8; break;
    case DL_UINT << 8 | 8: type_number = NPY_UINT8; break;
    case DL_BOOL << 8 | 8: type_number = NPY_BOOL; break;
    default: return 0;
    }
    npy_intp count = 1, itemsize = t.bits / 8;
    int contiguous = 1;
    for (int axis = t.ndim - 1; axis >= 0; count *= t.dims[axis--])
        contiguous &= t.dims[axis] == 1 || t.strides[axis] == count;
    *view = (View){t.data + t.byte_offset, type_number, t.ndim, contiguous, t.dims, t.strides, itemsize, itemsize};
    /* DLPack cannot say that torch has put off a change of sign, as in z.conj().imag. Asking is slow, and only
     * every second number of some memory can be an imaginary part. */
    int may_be_imaginary = t.kind == DL_FLOAT && (count == 1 ? (uintptr_t)view->data & itemsize : !contiguous);
    return !((uintptr_t)view->data & (itemsize - 1)) && !(may_be_imaginary && is_negated(tensor));
}

/* Converts `n` elements that lie `step` bytes apart. `fits` judges `x` before it is cast, or its cast `y`. */
#define CONVERT(From, read, To, fits, keeps)                                 \
    {                                                                        \
        int good = 1;                                                        \
        for (npy_intp i = 0; i < n; i++) {                                   \
            const From x = read(*(const From *)(from + i * step));           \
            const To y = ((To *)to)[i] = (fits) ? (To)x : 0;                 \
            good &= (fits) & (keeps);                                        \
            (void)y;                                                         \
        }                                                                    \
        return good;                                                         \
    }
#define CONVERT_FROM(From, read)                                                                     \
    switch (to_type) {                                                                               \
    case NPY_FLOAT32: CONVERT(From, read, float, 1, (fabsf(y) <= FLT_MAX) | !(fabs((double)x) <= DBL_MAX)) \
    case NPY_FLOAT64: CONVERT(From, read, double, 1, 1)                                              \
    case NPY_INT64: CONVERT(From, read, int64_t, fabs((double)x) < 0x1p63, y == x)                   \
    case NPY_INT32: CONVERT(From, read, int32_t, fabs((double)x) < 0x1p31, y == x)                   \
    case NPY_UINT8: CONVERT(From, read, uint8_t, (x >= 0) & ((double)x <= 255), y == x)              \
    case NPY_BOOL: CONVERT(From, read, uint8_t, (x == 0) | (x == 1), 1)                              \
    default: return 0;                                                                               \
    }

static int convert_run(char *to, int to_type, const View *view, const char *from, npy_intp step, npy_intp n) {
    if (view->type_number == to_type) {
        const npy_intp first = 0, last = n;
        FOR_ROWS(view->itemsize, copy_bytes(to + i * n, from + i * step, n))
        return 1;
    }
    switch (view->type_number) {
    case NPY_FLOAT32: CONVERT_FROM(float, +)
    case NPY_FLOAT64: CONVERT_FROM(double, +)
    case NPY_INT64: CONVERT_FROM(int64_t, +)
    case NPY_INT32: CONVERT_FROM(int32_t, +)
    case NPY_INT8: CONVERT_FROM(int8_t, +)
    case NPY_UINT8: CONVERT_FROM(uint8_t, +)
    case NPY_BOOL: CONVERT_FROM(uint8_t, !!)
    default: return 0;
    }
}

/* The elements at `from`, along the axes from `axis` on, which take `nbytes` once they are converted. */
static int convert_axes(char *to, int to_type, npy_intp nbytes, const View *view, const char *from, int axis,
                        int level) {
    const npy_intp n = view->dims[axis], step = view->strides[axis] * view->stride_unit;
    if (axis + 1 < view->ndim) {
        for (npy_intp i = 0, part = nbytes / n; i < n; i++)
            if (!convert_axes(to + i * part, to_type, part, view, from + i * step, axis + 1, level)) return 0;
        return 1;
    }
    if (step == view->itemsize && view->type_number == to_type) return copy_bytes(to, from, nbytes), 1;
    if (step == 8 && view->type_number == NPY_FLOAT64 && to_type == NPY_FLOAT32 &&
        narrow(level, (float *)to, (const double *)from, n))
        return 1;
    return convert_run(to, to_type, view, from, step, n);
}

/* The `count` elements of `view`, in C order, as `nbytes` of `to_type`. Only floats are rounded. */
FASTRL_INLINE int convert(char *to, int to_type, npy_intp count, npy_intp nbytes, const View *view, int level) {
    if (!count) return 0;
    if (!view->contiguous) return convert_axes(to, to_type, nbytes, view, view->data, 0, level);
    if (view->type_number == to_type) return copy_bytes(to, view->data, nbytes), 1;
    if (view->type_number == NPY_FLOAT64 && to_type == NPY_FLOAT32 &&
        narrow(level, (float *)to, (const double *)view->data, count))
        return 1;
    return convert_run(to, to_type, view, view->data, view->itemsize, count);
}

#endif
