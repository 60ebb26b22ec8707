from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport lseek

from libc.stdint cimport int64_t, uint64_t
from libc.stdio cimport SEEK_END

from fastrl._core.buffers.storage cimport Column
from fastrl._core.rng cimport Rng


cdef extern from "buffers/journal.h" nogil:
    enum:
        MOST_ARRAYS, ENTRY_BYTES

    ctypedef struct MappedArray:
        char* start
        int64_t nbytes
        int64_t offset

    ctypedef struct Journal:
        int64_t* words
        int64_t length
        int count
        MappedArray arrays[MOST_ARRAYS]

    void remember(Journal* journal, const void* start, int64_t nbytes)
    void forget(Journal* journal)


cdef extern from "buffers/slots.h" nogil:
    enum:
        SEATS, FIRST_SEAT_BYTE, STAMP_BYTES

    ctypedef struct Clock:
        uint64_t earlier
        uint64_t base
        uint64_t writers

    ctypedef struct Seat:
        pass

    ctypedef struct Slots:
        char* rows
        Py_ssize_t stride
        uint64_t capacity
        bint reservoir
        Clock* clock
        Seat* seats
        int locks
        uint64_t turn

    uint64_t turns_of(const Slots* slots)
    Py_ssize_t seats_in_use(const Slots* slots)
    bint is_occupied(const Slots* slots, Py_ssize_t seat)
    Py_ssize_t slot_held(const Slots* slots, Py_ssize_t seat)
    void take_seat(Slots* slots, Py_ssize_t seat)
    Py_ssize_t retire_next(Slots* slots, Rng* rng)
    void publish(Slots* slots, Py_ssize_t slot)
    void set_clock(Slots* slots, uint64_t turns, uint64_t earlier)
    Py_ssize_t gather_whole(const Slots* slots, const int64_t* chosen, Py_ssize_t count,
                            const Column* columns, char** arrays, Py_ssize_t width, int64_t* stamps)


cdef class Mapping:
    cdef readonly int file
    cdef readonly int64_t length
    cdef readonly bint writable
    cdef public bint may_read, may_write
    cdef const int64_t* replaced
    cdef int64_t whole_until  # nanoseconds
    cdef Journal journal
    cdef Slots slots

    cdef char* map_at(self, char* start, int64_t offset, int64_t nbytes, int file) except NULL


cdef inline bint is_intact(Mapping mapping) noexcept:
    """Whether the mapped file is still whole and the buffer's. Touching a page that was cut off is SIGBUS.

    Asking the system costs more than adding a row. Its answer stands for less time than truncating takes.
    """
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    cdef int64_t now = <int64_t>time.tv_sec * 1_000_000_000 + time.tv_nsec
    if now >= mapping.whole_until:
        if lseek(mapping.file, 0, SEEK_END) < mapping.length:
            return False
        mapping.whole_until = now + 4000
    return not mapping.replaced[0]
