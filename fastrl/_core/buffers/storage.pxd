# Row storage, for every buffer. Nothing here needs the GIL or keeps state between calls outside `Storage`.
#
# `arrays` has a pointer for each column, to contiguous values of that field, and belongs to the call.
# There is no lock: a caller either holds the GIL throughout, or has locked the `Ring` that owns the storage.

from libc.stdint cimport int64_t

from fastrl._core.rng cimport Rng, rng_below


cdef extern from "buffers/copy.h" nogil:
    ctypedef struct Column:
        Py_ssize_t offset
        Py_ssize_t nbytes

    enum:
        LONG_ROW

    void copy_bytes(char* to, const char* source, Py_ssize_t n)
    void gather_rows(const char* rows, Py_ssize_t stride, Py_ssize_t filled, const int64_t* slots,
                     Py_ssize_t count, const Column* columns, char** arrays, Py_ssize_t width)
    void gather_stacks(const char* rows, Py_ssize_t stride, Py_ssize_t nbytes, const int64_t* first,
                       const int64_t* second, Py_ssize_t count, char* to_first, char* to_second)
    void scatter_rows(char* rows, Py_ssize_t stride, Py_ssize_t start, Py_ssize_t count,
                      const Column* columns, char** arrays, Py_ssize_t width)
    void pack_row(char* row, Py_ssize_t index, const Column* columns, char** arrays, Py_ssize_t width)


cdef struct Storage:
    char* rows
    const Column* columns
    Py_ssize_t width  # columns in a row
    Py_ssize_t stride  # bytes in a row
    Py_ssize_t capacity
    Py_ssize_t size  # slots [0, size) are filled
    Py_ssize_t ptr  # the next slot in turn
    int64_t seen  # rows offered since the last clear; under FIFO, number k lies in slot k % capacity
    int64_t first_key  # under FIFO, row number k has the key first_key + k, which no other row ever has
    int64_t* arrivals  # a reservoir's value of `seen` when each slot was written; NULL under FIFO


cdef inline char* row_at(const Storage* storage, Py_ssize_t slot) noexcept nogil:
    return storage.rows + slot * storage.stride


cdef inline int64_t key_of(const Storage* storage, Py_ssize_t slot) noexcept nogil:
    cdef Py_ssize_t age = storage.ptr - slot + (storage.capacity if slot >= storage.ptr else 0)
    return storage.first_key + storage.seen - age


cdef inline Py_ssize_t slot_of(const Storage* storage, int64_t key) noexcept nogil:
    """Where the row with this key lies, or -1 if it is not stored."""
    cdef int64_t end = storage.first_key + storage.seen
    if not end - storage.size <= key < end:
        return -1
    cdef Py_ssize_t slot = storage.ptr - (end - key)
    return slot if slot >= 0 else slot + storage.capacity


cdef inline Py_ssize_t next_slot(Storage* storage, Rng* rng) noexcept nogil:
    """Count one more row, and return its slot, or -1 where a reservoir rejects it."""
    cdef Py_ssize_t slot = storage.ptr
    storage.seen += 1
    storage.ptr = slot + 1 if slot + 1 < storage.capacity else 0
    if storage.size < storage.capacity:
        storage.size += 1
    elif storage.arrivals != NULL:
        slot = rng_below(rng, storage.seen)
        if slot >= storage.capacity:
            return -1
    if storage.arrivals != NULL:
        storage.arrivals[slot] = storage.seen
    return slot


cdef inline void write_row(Storage* storage, Py_ssize_t slot, char** arrays, Py_ssize_t index) noexcept nogil:
    """Entry `index` of the arrays, into one slot."""
    pack_row(row_at(storage, slot), index, storage.columns, arrays, storage.width)


cdef inline void append_row(Storage* storage, Rng* rng, char** arrays, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t slot = next_slot(storage, rng)
    if slot >= 0:
        write_row(storage, slot, arrays, index)


cdef inline void append_rows(Storage* storage, Rng* rng, char** arrays, Py_ssize_t start,
                             Py_ssize_t stop) noexcept nogil:
    """As `append_row` of each entry in [start, stop)."""
    cdef Py_ssize_t run, index, _row
    while start < stop and (storage.arrivals == NULL or storage.size < storage.capacity):
        run = min(stop - start, storage.capacity - storage.ptr)
        scatter_rows(row_at(storage, storage.ptr), storage.stride, start, run, storage.columns, arrays,
                     storage.width)
        if storage.arrivals != NULL:
            for _row in range(run):
                next_slot(storage, rng)
        else:
            storage.seen += run
            storage.size = min(storage.size + run, storage.capacity)
            storage.ptr = storage.seen % storage.capacity
        start += run
    for index in range(start, stop):
        append_row(storage, rng, arrays, index)


cdef inline void read_rows(const Storage* storage, const int64_t* slots, Py_ssize_t count, char** arrays,
                           Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """Gather the columns [first, stop) of `count` filled slots into their arrays."""
    gather_rows(storage.rows, storage.stride, storage.size, slots, count, storage.columns + first,
                arrays + first, stop - first)
