"""Observations stored once, however many transitions and frame stacks refer to them."""

import numpy as np

from fastrl._core.buffers.files import stored_array

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memset

from fastrl._core.buffers.layout cimport Layout, integers
from fastrl._core.buffers.mapping cimport Mapping, remember
from fastrl._core.buffers.storage cimport LONG_ROW, Storage, gather_stacks, read_rows, row_at, write_row

cnp.import_array()


cdef class FramePool:
    """Reference-counted frames. A stack is `stack` frame indices; a row that uses the pool begins with two.

    An episode of L steps has L + 1 frames, so the number needed lies between one and two a transition. Room
    for the worst case is only address space: a freed frame is reused before a new one is touched, so memory
    follows the most frames that were ever live, `size`.

    `refcounts` has the number of references to each live frame, and for a free one the next free frame. In
    a file, the journal covers only the frames themselves: each new writer counts the references again.
    """

    def __cinit__(self, fields, Py_ssize_t stack, expected, spare, str what, files):
        self.layout, self.stack, self.files = Layout(fields), stack, files
        self.columns = self.layout.new_storage(&self.storage, files, "frames", what, expected, spare, 0)[1]
        self.memory = [
            stored_array(files, "frame_references", (expected,), np.int64, what, spare),
            stored_array(files, "frame_counts", (2,), np.int64, what),
        ]
        self.refcounts, self.counts = integers(self.memory[0]), integers(self.memory[1])
        self.reserved = self.storage.capacity if files is None else 0
        if files is not None:
            self.journal = &(<Mapping>files.mapping).journal

    @property
    def size(self):
        return self.counts[0]

    cdef int make_room(self, Py_ssize_t more) except -1:
        """For `more` frames than `size`. Returns 1 if that ran Python code."""
        cdef Py_ssize_t frames = min(self.counts[0] + more, self.storage.capacity)
        if frames <= self.reserved:
            return 0
        frames = self.files.reserve("frames", frames * self.storage.stride) // self.storage.stride
        self.files.reserve("frame_references", frames * sizeof(int64_t))
        self.reserved = frames
        return 1

    cdef int64_t store(self, char** arrays, Py_ssize_t index) noexcept nogil:
        """Copy in entry `index` of the arrays, as a frame with no references yet."""
        cdef int64_t frame = self.counts[1] - 1
        if frame >= 0:
            self.counts[1] = self.refcounts[frame] + 1
            remember(self.journal, row_at(&self.storage, frame), self.storage.stride)
        else:
            frame = self.counts[0]
            self.counts[0] = frame + 1
        self.refcounts[frame] = 0
        write_row(&self.storage, frame, arrays, index)
        return frame

    cdef bint equals(self, int64_t frame, char** arrays, Py_ssize_t index) noexcept nogil:
        cdef char* row = row_at(&self.storage, frame)
        cdef Py_ssize_t i, nbytes
        for i in range(self.storage.width):
            nbytes = self.storage.columns[i].nbytes
            if memcmp(row + self.storage.columns[i].offset, arrays[i] + index * nbytes, nbytes):
                return False
        return True

    cdef void incref(self, const int64_t* stack) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.stack):
            self.refcounts[stack[i]] += 1

    cdef void decref(self, const int64_t* stack) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.stack):
            self.refcounts[stack[i]] -= 1
            if self.refcounts[stack[i]] == 0:
                self.refcounts[stack[i]] = self.counts[1] - 1
                self.counts[1] = stack[i] + 1

    cdef void gather(self, const Storage* rows, const int64_t* slots, Py_ssize_t count, char** arrays,
                     Py_ssize_t width, int64_t* scratch) noexcept nogil:
        """Gather from `rows` into `width` arrays, with each of a row's two stacks replaced by its frames.

        `scratch` has room for the indices, 2 * count * stack.
        """
        self.storage.size = self.counts[0]
        cdef const Storage* pool = &self.storage
        cdef Py_ssize_t i, leaves = pool.width, frames = count * self.stack
        cdef int64_t* first = scratch
        cdef int64_t* second = scratch + frames

        # One pass over the rows, in which the indices borrow the last two of the frames' pointers.
        cdef char** stored = arrays + 2 * leaves - 2
        cdef char* borrowed[2]
        borrowed[0], borrowed[1] = stored[0], stored[1]
        stored[0], stored[1] = <char*>first, <char*>second
        read_rows(rows, slots, count, stored, 0, width - 2 * leaves + 2)
        stored[0], stored[1] = borrowed[0], borrowed[1]

        if pool.stride <= LONG_ROW:
            read_rows(pool, first, frames, arrays, 0, leaves)
            read_rows(pool, second, frames, arrays + leaves, 0, leaves)
            return
        for i in range(leaves):
            if pool.columns[i].nbytes >= 64:
                gather_stacks(pool.rows + pool.columns[i].offset, pool.stride, pool.columns[i].nbytes, first,
                              second, frames, arrays[i], arrays[leaves + i])
            else:
                read_rows(pool, first, frames, arrays, i, i + 1)
                read_rows(pool, second, frames, arrays + leaves, i, i + 1)

    cdef int reset(self, Py_ssize_t size) except -1:
        """Start again with frames [0, size) in place, which the caller goes on to reference."""
        if not 0 <= size <= self.storage.capacity:
            raise ValueError(f"{size} frames are more than the stored transitions can refer to.")
        self.make_room(size - self.counts[0])
        memset(self.refcounts, 0, size * sizeof(int64_t))
        self.counts[0], self.counts[1] = size, 0
        return 0

    cdef void collect_free(self) noexcept:
        """The frames that nothing has referenced since `reset`."""
        cdef Py_ssize_t frame
        for frame in range(self.counts[0]):
            if self.refcounts[frame] == 0:
                self.refcounts[frame] = self.counts[1] - 1
                self.counts[1] = frame + 1
