"""A re-entrant lock that a short call can see to be free without taking it."""

from threading import RLock

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident


@cython.final
cdef class ThreadLock:
    def __cinit__(self):
        self.lock = RLock()

    cdef int acquire(self) except -1:
        self.lock.acquire()
        self.depth += 1
        self.owner = PyThread_get_thread_ident()
        return 0

    cdef int release(self) except -1:
        self.depth -= 1
        self.lock.release()
        return 0

    def __enter__(self):
        self.acquire()

    def __exit__(self, *_error):
        self.release()

    def forget_other_threads(self):
        """After a fork, which leaves them behind, perhaps with the lock."""
        if not held_here(self):
            self.lock, self.depth = RLock(), 0
