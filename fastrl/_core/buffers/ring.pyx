# cython: embedsignature.format=clinic
"""The Python owner of a `Storage`: its memory, its random stream and its lock.

A short call is atomic under the GIL: it does everything that can run Python code (converting, allocating)
first, and then reads or writes rows. Anything else, such as saving, a call so long that it checks for Ctrl-C,
or work without the GIL, locks the ring by `with ring:`, and other threads' writes wait.

In a file, the counts are there and `storage` has a copy. `with ring:` and `wait_to_write` bring that up to
date, after checking that this handle may read or write, so each call begins with one of the two.
"""

import numpy as np

from fastrl._core.buffers.field import Field
from fastrl._core.buffers.files import stored_array
from fastrl._core.buffers.forks import RINGS
from fastrl._core.checks import as_array, seed_words
from fastrl._core.memory import check_fits

cimport cython
cimport numpy as cnp
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t

from fastrl._core.buffers.frames cimport FramePool
from fastrl._core.buffers.layout cimport ONE_ROW, Layout, Scratch, integers, point_at, reserve
from fastrl._core.buffers.mapping cimport ENTRY_BYTES, STAMP_BYTES, is_intact
from fastrl._core.buffers.storage cimport append_row, append_rows, read_rows, write_row
from fastrl._core.buffers.threads cimport ThreadLock, wait_until_free
from fastrl._core.checks cimport as_dtype

cnp.import_array()

cdef int64_t MAX_COUNT = <int64_t>1 << 62


cdef class Ring:
    """Rows of fixed fields. `batch_layout` has the fields that are read, and `layout` those that are stored.

    They differ with `frames`: the fields then begin with the leaves of obs and of next_obs, and a row stores
    two stacks of frame indices in their place.

    `seeded` is whether the user chose the random stream, which a child process then keeps.

    A ring in `files` comes from `new_ring`. If its rows are linked, a writer calls `remember` before each
    change to them or to its arrays, within what it told `plan_changes`, and ends each step with `commit`.
    """

    def __cinit__(self, fields, capacity, *, bint reservoir=False, seed=None, FramePool frames=None,
                  str what=None, files=None):
        what = what or f"capacity {capacity}"
        self.layout = self.batch_layout = Layout(fields)
        self.frames = frames
        if frames is not None:
            stacks = [Field(name, (frames.stack,), np.dtype(np.int64)) for name in ("obs", "next_obs")]
            self.layout = Layout([*stacks, *fields[2 * frames.layout.width:]])
        if files is None:
            check_fits(what, capacity * (<object>self.layout.stride + 8 * reservoir))
        cdef bint shared = files is not None and not files.linked
        self.files, self.lock = files, ThreadLock() if files is None else files.threads
        self.table, self.columns = self.layout.new_storage(
            &self.storage, files, "rows", what, capacity, 0, STAMP_BYTES if shared else 0
        )
        if files is not None:
            self.mapping = files.mapping
        if files is not None and files.linked:
            self.journal = &self.mapping.journal
            self.counts = integers(self.allocate("counts", (2,), np.int64, what))
            self.plan_changes(2, self.storage.stride + 2 * sizeof(int64_t))
        elif reservoir and not shared:
            self.arrivals = self.allocate("arrivals", (capacity,), np.int64, what)
            self.storage.arrivals = integers(self.arrivals)
        self.rng_words, self.seeded = seed_words(seed), seed is not None
        RINGS.add(self)

    def allocate(self, str name, shape, dtype, str what):
        """A zeroed array that is kept where the rows are, for the state of a writer or a sampler.

        All that such an object must remember belongs in these arrays, single numbers included. Zeros must
        stand for an empty buffer: a constructor allocates, and writes nothing. `name` is unique in the ring,
        and `what` names the argument that the size comes from.
        """
        return stored_array(self.files, name, shape, dtype, what)

    def plan_changes(self, count, nbytes):
        """A step may call `remember` another `count` times, for `nbytes` in all."""
        if self.journal != NULL:
            self.files.step_bytes += count * ENTRY_BYTES + nbytes

    @property
    def capacity(self):
        return self.storage.capacity

    @property
    def size(self):
        if needs_lock(self, False):
            with self:
                return self.count_rows()
        return self.count_rows()

    cdef Py_ssize_t count_rows(self) except -1:
        return self.storage.size

    @property
    def ptr(self):
        return self.storage.ptr

    @property
    def seen(self):
        return self.storage.seen

    @property
    def first_key(self):
        return self.storage.first_key

    @first_key.setter
    def first_key(self, key):
        wait_to_write(self)
        self.storage.first_key = key
        if self.slots != NULL:
            self.slots.clock.base = key
        commit(self)

    @property
    def rng_words(self):
        return np.array([self.rng.words[i] for i in range(4)], np.uint64)

    @rng_words.setter
    def rng_words(self, words):
        for i in range(4):
            self.rng.words[i] = words[i]

    def __enter__(self):
        self.lock.acquire()
        if self.mapping is None:
            return
        try:
            if not (self.mapping.may_read and is_intact(self.mapping)):
                self.files.start_reading()
            self.refresh()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_error):
        try:
            if self.journal != NULL and self.lock.depth == 1 and not self.mapping.may_write:
                self.files.stop_reading()
        finally:
            self.lock.release()

    cdef int begin_writing(self) except -1:
        cdef bint checked = False
        while True:
            wait_until_free(self.lock)
            if self.mapping.may_write and (checked or is_intact(self.mapping)):
                return self.refresh()
            with self:
                if not self.mapping.may_write:
                    self.files.start_writing()
            checked = True

    def start_writing(self):
        """Refuse now what a first write would. Also comes before a locked ring's arrays are written."""
        wait_to_write(self)

    cdef int refresh(self) except -1:
        if self.journal == NULL:
            return 0
        cdef int64_t seen = self.counts[0], first_key = self.counts[1]
        if not (0 <= seen < MAX_COUNT and 0 <= first_key < MAX_COUNT):
            self.files.damaged(f"it counts {seen} rows from the key {first_key}")
        self.storage.seen, self.storage.first_key = seen, first_key
        self.storage.size, self.storage.ptr = min(seen, self.storage.capacity), seen % self.storage.capacity
        return 0

    def read_counts(self):
        """For a repair, which runs before `with ring:` has."""
        self.refresh()

    def seal(self):
        """Rows that were written through `columns` are complete."""

    def take_over(self, Ring draft not None):
        """What is not in the file, from the ring whose file is about to replace this one's."""
        self.rng, self.seeded = draft.rng, draft.seeded

    def forget_other_threads(self):
        """After a fork. Every row is whole."""
        self.lock.forget_other_threads()

    cdef int add_row(self, tuple values) except -1:
        cdef Scratch scratch
        _owner = self.layout.stage(PySequence_Fast_ITEMS(values), ONE_ROW, NULL, &scratch)
        wait_to_write(self)
        if self.mapping is None:
            append_row(&self.storage, &self.rng, scratch.arrays, 0)
        else:
            self.add_rows(scratch.arrays, 0, 1)
        return 0

    cdef void add_rows(self, char** arrays, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t index, slot
        if self.mapping is None:
            append_rows(&self.storage, &self.rng, arrays, start, stop)
            return
        for index in range(start, stop):
            slot = begin_row(self)
            if slot >= 0:
                write_row(&self.storage, slot, arrays, index)
                end_row(self, slot)

    def add(self, tuple values not None):
        self.add_row(self.layout.ordered(values, {}))

    def extend(self, tuple values not None, dict named not None):
        """Add rows from one array for each field."""
        cdef Layout layout = self.layout
        values = layout.ordered(values, named)
        field = layout.fields[0]
        first = as_dtype(field.name, values[0], field.dtype)
        if first.ndim != len(field.shape) + 1:
            expected = ", ".join(["rows", *map(str, field.shape)])
            raise ValueError(f"{field.name} must have shape ({expected}), got {(<object>first).shape}.")
        values = (first, *values[1:])
        cdef Py_ssize_t start, stop = 0, rows = len(first)
        cdef Scratch scratch
        _owner = layout.stage(PySequence_Fast_ITEMS(values), rows, NULL, &scratch)
        if rows <= layout.chunk_rows:
            wait_to_write(self)
            self.add_rows(scratch.arrays, 0, rows)
            return
        with self:
            while stop < rows:
                check_signals(self)
                start, stop = stop, min(stop + layout.chunk_rows, rows)
                wait_to_write(self)
                self.add_rows(scratch.arrays, start, stop)

    def set_counts(self, Py_ssize_t size, int64_t seen):
        """Declare slots [0, size) filled: nothing after a clear, or rows written through `columns`."""
        cdef Py_ssize_t capacity = self.storage.capacity
        most = min(seen, capacity)
        if not 0 <= size <= most or (size < most and self.arrivals is None):
            raise ValueError(f"{size} rows cannot be what capacity {capacity} keeps of {seen}.")
        wait_to_write(self)
        self.storage.size, self.storage.seen = size, seen
        self.storage.ptr = size if size < capacity else seen % capacity
        commit(self)

    cdef void gather(self, const int64_t* slots, Py_ssize_t count, char** arrays, Py_ssize_t width,
                     int64_t* scratch) noexcept nogil:
        """Copy filled slots into the first `width` fields of a batch. `scratch` is for `frames`, if any."""
        if self.frames is None:
            read_rows(&self.storage, slots, count, arrays, 0, width)
        else:
            self.frames.gather(&self.storage, slots, count, arrays, width, scratch)

    cdef int fill(self, list batch, const int64_t* slots, Py_ssize_t count) except -1:
        """`gather` into ndarrays, a chunk at a time."""
        cdef Py_ssize_t index, width = len(batch), chunk = min(count, self.batch_layout.chunk_rows)
        cdef Scratch scratch
        _owner = reserve(&scratch, width + (0 if self.frames is None else 2 * chunk * self.frames.stack))
        point_at(batch, scratch.arrays)
        while True:
            self.gather(slots, chunk, scratch.arrays, width, <int64_t*>scratch.arrays + width)
            if chunk == count:
                return 0
            for index in range(width):
                scratch.arrays[index] += chunk * self.batch_layout.columns[index].nbytes
            slots, count, chunk = slots + chunk, count - chunk, min(chunk, count - chunk)
            check_signals(self)

    cdef int fill_sample(self, list batch, int64_t* slots, Py_ssize_t count, bint replace) except -1:
        """`fill`, for slots that were drawn uniformly if processes share the ring."""
        return self.fill(batch, slots, count)

    cdef list new_batch(self, Py_ssize_t count, str until):
        """An array for each field, or for those before the one named `until`."""
        cdef Layout layout = self.batch_layout
        cdef Py_ssize_t index, width = layout.width if until is None else layout.names.index(until)
        if self.frames is not None and width < 2 * self.frames.layout.width:
            raise ValueError(f"until must name a field after the shared observations, got {until!r}.")
        return [layout.new_array(index, count) for index in range(width)]

    def take(self, slots=None, str until=None):
        """A copy of these slots, or of every row, oldest first: an array for each field before `until`."""
        order = self.oldest_first() if slots is None else np.array(slots, np.int64)
        check_signals(self)
        batch = self.new_batch(len(order), until)
        self.check_filled(order)
        self.fill(batch, integers(order), len(order))
        return batch

    cdef int check_filled(self, cnp.ndarray order) except -1:
        cdef Py_ssize_t i
        for i in range(len(order)):
            if not 0 <= integers(order)[i] < self.storage.size:
                raise IndexError(f"slot {integers(order)[i]} is not among the {self.size} filled ones.")
        return 0

    def take_rows(self, indices):
        """These entries of `take()`, by a user's indices of any shape. The caller has locked the ring."""
        given = as_array("indices", indices)
        if (<object>given).dtype.kind not in "iu" and given.size:
            raise TypeError(f"indices must be integers, got {(<object>given).dtype}.")
        indices, size = as_dtype("indices", given, np.dtype(np.int64)), self.count_rows()
        flat = indices.ravel()
        if len(flat) and not -size <= flat.min() <= flat.max() < size:
            wrong = flat[(flat < -size) | (flat >= size)][0]
            raise IndexError(f"indices must lie within the {size} stored rows, got {wrong}.")
        batch = self.take_entries(flat % max(size, 1))
        return [array.reshape(indices.shape + array.shape[1:]) for array in batch]

    cdef list take_entries(self, entries):
        if self.arrivals is not None:
            return self.take(self.oldest_first()[entries])
        return self.take((entries + self.storage.ptr) % max(self.storage.size, 1))

    cdef oldest_first(self):
        cdef Py_ssize_t size = self.storage.size
        if self.arrivals is not None:
            return np.argsort(self.arrivals[:size], kind="stable")
        oldest = self.storage.ptr if size == self.storage.capacity else 0
        slots = np.arange(oldest, oldest + size)
        slots[size - oldest:] -= size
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
