from libc.stdint cimport int64_t


cdef extern from "buffers/copy.h" nogil:
    ctypedef struct Column:
        Py_ssize_t offset
        Py_ssize_t nbytes
        char* array

    ctypedef struct Gather:
        const char* rows
        Py_ssize_t stride
        Py_ssize_t filled
        const int64_t* slots
        Py_ssize_t count
        const Column* columns
        Py_ssize_t width

    void copy_bytes(char* to, const char* source, Py_ssize_t n)
    enum:
        LONG_ROW

    void gather_rows(Gather gather)
    void gather_stacks(const char* rows, Py_ssize_t stride, Py_ssize_t nbytes, const int64_t* first,
                       const int64_t* second, Py_ssize_t count, char* to_first, char* to_second)
    void scatter_rows(char* rows, Py_ssize_t stride, Py_ssize_t start, Py_ssize_t count,
                      const Column* columns, Py_ssize_t width)
    void write_row(char* row, Py_ssize_t index, const Column* columns, Py_ssize_t width)
