# cython: embedsignature.format=clinic
"""The one ring under every buffer.

Thread safety comes from the GIL: a call does everything that can run Python code (converting, allocating)
first, and then reads or writes rows without a break. Work that cannot avoid breaks, such as saving or a
call so long that it looks out for Ctrl-C, holds the ring with `with ring:`, and other threads' writes wait.
"""

from threading import RLock

import numpy as np

from fastrl._core.checks import seed_words
from fastrl._core.memory import allocate, check_fits

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t, uint64_t

from fastrl._core.buffers.copy cimport Column, Gather, gather_rows, scatter_rows, write_row
from fastrl._core.buffers.layout cimport ONE_ROW, Layout
from fastrl._core.checks cimport as_array
from fastrl._core.rng cimport Rng, rng_below

cnp.import_array()


cdef void draw_distinct(Rng* rng, int64_t size, int64_t* slots, Py_ssize_t start, Py_ssize_t stop,
                        int64_t* table, Py_ssize_t table_size) noexcept:
    """Steps [start, stop) of a Fisher-Yates shuffle of [0, size), at a cost that follows their number.

    `table` is a zeroed hash table of (position + 1, value) pairs, for the positions that a swap changed.
    Its size is a power of two, at least twice the number of all the steps.
    """
    cdef Py_ssize_t i
    cdef int64_t position
    cdef int64_t* entry
    cdef int64_t* last
    for i in range(start, stop):
        position = rng_below(rng, size - i)
        last = find(table, table_size, size - i - 1)
        entry = find(table, table_size, position)
        slots[i] = entry[1] if entry[0] else position
        entry[1] = last[1] if last[0] else size - i - 1
        entry[0] = position + 1


cdef inline int64_t* find(int64_t* table, Py_ssize_t table_size, int64_t position) noexcept:
    cdef uint64_t at = (<uint64_t>position * 0x9E3779B97F4A7C15ULL) >> 20
    while True:
        at &= table_size - 1
        if table[2 * at] == 0 or table[2 * at] == position + 1:
            return table + 2 * at
        at += 1


cdef class Ring:
    """Rows of fixed fields, stored whole and side by side.

    Slots [0, size) are filled. `seen` counts the rows offered since the last clear. Under FIFO eviction row
    number k lies in slot k % capacity, and its key, which no other row ever has, is `first_key` + k.
    A reservoir keeps in `arrivals` the value of `seen` at which each slot was written.
    """

    def __cinit__(self, fields, capacity, *, bint reservoir=False, seed=None, spare=0, str what=None):
        what = what or f"capacity {capacity}"
        self.layout = Layout(fields)
        stride = <object>self.layout.stride
        check_fits(what, capacity * (stride + 8 * reservoir))
        memory = allocate(what, capacity * stride, spare=spare * stride)
        self.capacity = capacity + spare
        self.rows = cnp.PyArray_BYTES(memory)
        self.views = self.layout.views(memory, self.capacity)
        self.arrivals = allocate(what, capacity * 8).view(np.int64) if reservoir else None
        self.rng_words = seed_words(seed)
        self.lock = RLock()

    @property
    def rng_words(self):
        return np.array([self.rng.words[i] for i in range(4)], np.uint64)

    @rng_words.setter
    def rng_words(self, words):
        for i in range(4):
            self.rng.words[i] = words[i]

    def __enter__(self):
        self.lock.acquire()
        self.holds += 1
        self.holder = PyThread_get_thread_ident()

    def __exit__(self, *_error):
        self.holds -= 1
        self.lock.release()

    cdef int wait(self) except -1:
        """Return once no other thread holds the ring; 1 if one did."""
        cdef int waited = 0
        while self.holds and self.holder != <unsigned long>PyThread_get_thread_ident():
            with self.lock:
                waited = 1
        return waited

    cdef bint held_here(self) noexcept:
        return self.holds and self.holder == <unsigned long>PyThread_get_thread_ident()

    cdef int pause(self) except -1:
        """Look for Ctrl-C, if this thread holds the ring: a signal's handler lets other threads run."""
        return PyErr_CheckSignals() if self.held_here() else 0

    cdef stage(self, Layout layout, PyObject** values, Py_ssize_t rows, const char* valid):
        """`Layout.stage`, ending at a moment when this thread may write."""
        while True:
            staged = layout.stage(values, rows, valid)
            if not (self.holds and self.wait()):
                return staged
            staged = None

    cdef Py_ssize_t claim(self) noexcept:
        """Count one more row, and return the slot for it, or -1 where a reservoir turns it down."""
        cdef Py_ssize_t slot = self.ptr
        self.seen += 1
        self.ptr = slot + 1 if slot + 1 < self.capacity else 0
        if self.size < self.capacity:
            self.size += 1
            if self.arrivals is not None:
                integers(self.arrivals)[slot] = self.seen
        elif self.arrivals is not None:
            slot = rng_below(&self.rng, self.seen)
            if slot >= self.capacity:
                return -1
            integers(self.arrivals)[slot] = self.seen
        return slot

    cdef int64_t key_of(self, Py_ssize_t slot) noexcept:
        return self.first_key + self.seen - self.ptr + slot - (self.capacity if slot >= self.ptr else 0)

    cdef Py_ssize_t slot_of(self, int64_t key) noexcept:
        """Where the row with this key lies, or -1 if it is not stored."""
        cdef int64_t end = self.first_key + self.seen
        if not end - self.size <= key < end:
            return -1
        cdef Py_ssize_t slot = self.ptr - (end - key)
        return slot if slot >= 0 else slot + self.capacity

    cdef int add_row(self, tuple values) except -1:
        cdef Layout layout = self.layout
        _staged = self.stage(layout, PySequence_Fast_ITEMS(values), ONE_ROW, NULL)
        cdef Py_ssize_t slot = self.claim()
        if slot >= 0:
            write_row(self.rows + slot * layout.stride, 0, layout.columns, layout.width)
        return 0

    def add(self, tuple values not None):
        self.add_row(self.layout.ordered(values, {}))

    def extend(self, tuple values not None, dict named not None, count=None, cnp.ndarray valid=None):
        """Add rows from one array for each field. Rules are waived where `valid`, a bool array, is false."""
        cdef Layout layout = self.layout
        values = layout.ordered(values, named)
        if count is None:
            first, field = as_array(layout.names[0], values[0]), layout.fields[0]
            if first.ndim != len(field.shape) + 1:
                expected = ", ".join(["rows", *map(str, field.shape)])
                raise ValueError(f"{field.name} must have shape ({expected}), got {(<object>first).shape}.")
            values, count = (first, *values[1:]), len(first)
        cdef Py_ssize_t rows = count, done = 0
        cdef const char* flags = NULL if valid is None else cnp.PyArray_BYTES(valid)
        _staged = self.stage(layout, PySequence_Fast_ITEMS(values), rows, flags)
        if rows <= layout.stretch or valid is not None:
            self.write(0, rows)
            return
        values = _staged or values
        with self:
            while done < rows:
                self.pause()
                _staged = layout.converted(PySequence_Fast_ITEMS(values), rows)  # after the break
                self.write(done, min(done + layout.stretch, rows))
                done += layout.stretch

    cdef void write(self, Py_ssize_t done, Py_ssize_t stop) noexcept:
        """Add the staged rows [done, stop)."""
        cdef Layout layout = self.layout
        cdef Py_ssize_t slot, run, _row
        while done < stop and (self.arrivals is None or self.size < self.capacity):
            run = min(stop - done, self.capacity - self.ptr)
            scatter_rows(self.rows + self.ptr * layout.stride, layout.stride, done, run, layout.columns,
                         layout.width)
            if self.arrivals is not None:
                for _row in range(run):
                    self.claim()
            else:
                self.seen += run
                self.size = min(self.size + run, self.capacity)
                self.ptr = self.seen % self.capacity
            done += run
        for done in range(done, stop):
            slot = self.claim()
            if slot >= 0:
                write_row(self.rows + slot * layout.stride, done, layout.columns, layout.width)

    def set_counts(self, Py_ssize_t size, int64_t seen):
        """Declare slots [0, size) filled: nothing after a clear, or rows written through `views`."""
        most = min(seen, self.capacity)
        if not 0 <= size <= most or (size < most and self.arrivals is None):
            raise ValueError(f"{size} rows cannot be what capacity {self.capacity} keeps of {seen}.")
        self.wait()
        self.size, self.seen = size, seen
        self.ptr = size if size < self.capacity else seen % self.capacity

    cdef cnp.ndarray new_slots(self, Py_ssize_t count):
        return cnp.PyArray_EMPTY(1, <cnp.npy_intp*>&count, cnp.NPY_INT64, 0)

    cdef cnp.ndarray draw_space(self, Py_ssize_t count, bint replace):
        """The working memory that `draw` needs."""
        if replace:
            return None
        cdef cnp.npy_intp length = 4
        while length < 4 * min(count, self.capacity):
            length *= 2
        return cnp.PyArray_ZEROS(1, &length, cnp.NPY_INT64, 0)

    cdef int draw(self, cnp.ndarray slots, cnp.ndarray space) except -1:
        """Fill `slots` with uniform draws; distinct ones if there is a `space`."""
        cdef Py_ssize_t i, start, stop = 0, count = cnp.PyArray_DIM(slots, 0), size = self.size
        cdef int64_t* drawn = integers(slots)
        cdef Rng rng
        if size == 0:
            raise ValueError("Cannot sample from an empty buffer.")
        if space is not None and count > size:
            raise ValueError(f"batch_size must be at most the {size} stored with replace=False, got {count}.")
        while stop < count:
            start, stop, rng = stop, min(stop + self.layout.stretch, count), self.rng
            if space is None:
                for i in range(start, stop):
                    drawn[i] = rng_below(&rng, size)
            else:
                draw_distinct(&rng, size, drawn, start, stop, integers(space), cnp.PyArray_DIM(space, 0) // 2)
            self.rng = rng
            self.pause()
        return 0

    cdef void gather_part(self, cnp.ndarray slots, list arrays, Py_ssize_t start, Py_ssize_t stop) noexcept:
        cdef Py_ssize_t index, width = len(arrays)
        cdef Column* columns = self.layout.columns
        cdef int64_t* drawn = integers(slots) + start
        for index in range(width):
            columns[index].array = cnp.PyArray_BYTES(<cnp.ndarray>arrays[index])
            columns[index].array += start * columns[index].nbytes
        gather_rows(Gather(self.rows, self.layout.stride, self.size, drawn, stop - start, columns, width))

    cdef int gather(self, cnp.ndarray slots, list arrays) except -1:
        """Copy filled slots into `arrays`: one for each of the first fields."""
        cdef Py_ssize_t start, stop = 0, count = cnp.PyArray_SIZE(slots)
        while stop < count:
            start, stop = stop, min(stop + self.layout.stretch, count)
            self.gather_part(slots, arrays, start, stop)
            self.pause()
        return 0

    def sample(self, Py_ssize_t count, bint replace, out):
        """One array for each field. `out` is None or has one entry for each."""
        if count > self.layout.stretch and not self.held_here():
            with self:
                return self.sample(count, replace, out)
        arrays = self.layout.results(count, out)
        slots, space = self.new_slots(count), self.draw_space(count, replace)
        self.draw(slots, space)
        self.gather(slots, arrays)
        return arrays

    def take(self, slots, Py_ssize_t width):
        """The first `width` fields of the given slots, or with None of every row, oldest first."""
        cdef cnp.ndarray order = self.oldest_first() if slots is None else np.array(slots, np.int64)
        self.pause()
        cdef Py_ssize_t i, count = len(order)
        arrays = [self.layout.result(i, count, None) for i in range(min(width, self.layout.width))]
        for i in range(count):
            if not 0 <= integers(order)[i] < self.size:
                raise IndexError(f"slot {integers(order)[i]} is not among the {self.size} filled ones.")
        self.gather(order, arrays)
        return arrays

    def shuffled(self, Py_ssize_t width, str only):
        """The first `width` fields of every row, in a random order. `only` may name a flag that picks rows.

        The caller holds the ring.
        """
        cdef const char* flags = NULL
        if only is not None:
            flags = self.rows + self.layout.columns[self.layout.names.index(only)].offset
        cdef Py_ssize_t slot, at, count = 0, size = self.size, stride = self.layout.stride
        cdef cnp.ndarray slots = self.new_slots(size)
        cdef int64_t* order = integers(slots)
        cdef Rng rng = self.rng
        for slot in range(size):
            order[count] = slot
            count += flags == NULL or flags[slot * stride] != 0
        for slot in range(count - 1, 0, -1):
            at = rng_below(&rng, slot + 1)
            order[slot], order[at] = order[at], order[slot]
            if slot & 0xFFFFF == 0:
                self.pause()
        self.rng = rng
        arrays = [self.layout.result(at, count, None) for at in range(min(width, self.layout.width))]
        self.gather(slots[:count], arrays)
        return arrays

    def oldest_first(self):
        """The filled slots in the order of their rows' arrival."""
        if self.arrivals is not None:
            return np.argsort(self.arrivals[:self.size], kind="stable")
        oldest = self.ptr if self.size == self.capacity else 0
        slots = np.arange(oldest, oldest + self.size)
        slots[self.size - oldest:] -= self.size
        return slots


cdef class RingFront:
    """A base class whose `add` reaches the ring with no Python frame on the way."""

    cdef public Ring _ring

    @cython.binding(False)  # a built-in method, which the interpreter calls without packing `self`
    @cython.embedsignature(True)
    def add(self, *values, **named):
        """Store one row, given as one value for each field, in field order or by name."""
        cdef Ring ring = self._ring
        if ring is None:
            raise RuntimeError("The buffer was never initialised.")
        ring.add_row(ring.layout.ordered(values, named))
