"""The arrays of one file, mapped at addresses that never change, and the system calls that go with that."""

import errno
import os

from fastrl._core.memory import memory_limit

cimport cython
cimport numpy as cnp
from posix.fcntl cimport F_UNLCK, F_WRLCK
from posix.mman cimport (
    MAP_ANON,
    MAP_FAILED,
    MAP_FIXED,
    MAP_NORESERVE,
    MAP_PRIVATE,
    MAP_SHARED,
    MS_SYNC,
    PROT_READ,
    PROT_WRITE,
    mmap,
    msync,
    munmap,
)
from posix.unistd cimport close

from libc.errno cimport errno as error_number
from libc.stdint cimport int64_t

cnp.import_array()

cdef extern from "buffers/locks.h" nogil:
    int lock_byte(int file, int64_t byte, int kind)
    int lock_on_byte(int file, int64_t byte)

cdef extern from "sys/mman.h" nogil:
    """
    #ifdef MADV_HUGEPAGE
    #define prefer_huge_pages(start, nbytes) madvise(start, nbytes, MADV_HUGEPAGE)
    #else
    #define prefer_huge_pages(start, nbytes)
    #endif
    """
    void prefer_huge_pages(void* start, size_t nbytes)

cdef int64_t PAGE = os.sysconf("SC_PAGE_SIZE"), HUGE_PAGE = 2 << 20


cdef int fail() except -1:
    number = error_number
    raise OSError(number, os.strerror(number))


def lock(int file, int64_t byte, int kind):
    """Whether the byte now has this kind of lock, which takes the place of any that `file` had on it."""
    if lock_byte(file, byte, kind) == 0:
        return True
    number = error_number
    if number not in (errno.EAGAIN, errno.EACCES):
        raise OSError(number, os.strerror(number))
    return False


def lock_of_others(int file, int64_t byte):
    return lock_on_byte(file, byte)


@cython.final
cdef class Mapping:
    """Owns the descriptor `file`, which is -1 once it is closed. The file's first array must be mapped first.

    Changes to a file that is not `writable` stay in this process. `may_read` and `may_write` say whether a
    call can go ahead without asking the owner of this mapping.
    """

    def __cinit__(self, int file, bint writable):
        self.file, self.writable, self.slots.locks = file, writable, -1

    def __dealloc__(self):
        cdef MappedArray array
        for array in self.journal.arrays[:self.journal.count]:
            munmap(array.start - array.offset % PAGE, array.nbytes + array.offset % PAGE)
        if self.file >= 0:
            close(self.file)

    cdef char* map_at(self, char* start, int64_t offset, int64_t nbytes, int file) except NULL:
        """Anywhere if `start` is NULL. Without a file, zeros."""
        cdef int64_t before = offset % PAGE
        cdef int flags = MAP_SHARED if self.writable and file >= 0 else MAP_PRIVATE | MAP_NORESERVE
        flags |= (MAP_FIXED if start != NULL else 0) | (MAP_ANON if file < 0 else 0)
        cdef void* pages = mmap(start - before if start != NULL else NULL, before + nbytes,
                                PROT_READ | PROT_WRITE, flags, file, offset - before if file >= 0 else 0)
        if pages == MAP_FAILED:
            fail()
        # Random reads miss the TLB far less often on huge pages, but one that is not cached is slow to read.
        if file >= 0 and HUGE_PAGE <= nbytes <= memory_limit() // 4:
            prefer_huge_pages(pages, before + nbytes)
        return <char*>pages + before

    def map(self, int64_t offset, cnp.npy_intp nbytes):
        """These bytes of the file, as an array that keeps this object alive."""
        if self.journal.count == MOST_ARRAYS:
            raise RuntimeError(f"A file has room for {MOST_ARRAYS} arrays.")
        cdef char* start = self.map_at(NULL, offset, max(nbytes, 1), self.file)
        self.journal.arrays[self.journal.count] = MappedArray(start, max(nbytes, 1), offset)
        self.journal.count += 1
        self.length = max(self.length, offset + nbytes)
        array = cnp.PyArray_SimpleNewFromData(1, &nbytes, cnp.NPY_UINT8, start)
        cnp.set_array_base(array, self)
        return array

    def watch(self, cnp.ndarray replaced not None):
        """Name the mapped word that is set when another file is about to take this one's place."""
        self.replaced = <int64_t*>cnp.PyArray_DATA(replaced)

    def keep_journal(self, cnp.ndarray words not None):
        self.journal.words, self.journal.length = <int64_t*>cnp.PyArray_DATA(words), len(words)

    def replace(self, int file):
        """Show the same parts of another file, which this takes over; or with -1, zeros."""
        cdef MappedArray array
        cdef int old = self.file
        self.file, self.may_read, self.may_write = -1, False, False
        if old >= 0:
            close(old)
        for array in self.journal.arrays[:self.journal.count]:
            self.map_at(array.start, array.offset, array.nbytes, file)
        self.file = file

    def flush(self):
        cdef MappedArray array
        cdef int failed
        for array in self.journal.arrays[:self.journal.count]:
            with nogil:
                failed = msync(array.start - array.offset % PAGE, array.nbytes + array.offset % PAGE, MS_SYNC)
            if failed:
                fail()

    def use_locks(self, int file):
        """The descriptor through which this handle locks its seat and looks at those of others."""
        self.slots.locks = file

    def sit_down(self):
        """Take a free seat, if there is one. Those that tell of a dead writer's slot are the last to go."""
        cdef Py_ssize_t seat
        for any_seat in (False, True):
            for seat in range(SEATS):
                if not lock(self.slots.locks, FIRST_SEAT_BYTE + seat, F_WRLCK):
                    continue
                if any_seat or slot_held(&self.slots, seat) < 0:
                    take_seat(&self.slots, seat)
                    return True
                lock(self.slots.locks, FIRST_SEAT_BYTE + seat, F_UNLCK)
        return False
