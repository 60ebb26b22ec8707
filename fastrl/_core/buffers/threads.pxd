from cpython.pythread cimport PyThread_get_thread_ident


cdef class ThreadLock:
    cdef object lock
    cdef int depth
    cdef unsigned long owner

    cdef int acquire(self) except -1
    cdef int release(self) except -1


cdef inline bint held_here(ThreadLock lock) noexcept:
    return lock.depth and lock.owner == <unsigned long>PyThread_get_thread_ident()


cdef inline int wait_until_free(ThreadLock lock) except -1:
    """Return once no other thread has the lock. That holds until this thread next runs Python code."""
    while lock.depth and not held_here(lock):
        with lock.lock:
            pass
    return 0
