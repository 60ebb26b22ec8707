"""Choosing rows of a ring: the interface of a sampler, and uniform sampling."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from fastrl._core.buffers.epochs cimport list_slots, shuffle
from fastrl._core.buffers.layout cimport Layout, Scratch, integers, point_at, reserve
from fastrl._core.buffers.ring cimport Ring, check_signals, needs_lock
from fastrl._core.checks cimport overlaps
from fastrl._core.rng cimport Rng, rng_below

cnp.import_array()


cdef void choose_distinct(Rng* rng, int64_t size, int64_t* slots, Py_ssize_t start, Py_ssize_t stop,
                          int64_t* table, Py_ssize_t table_size) noexcept nogil:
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


cdef inline int64_t* find(int64_t* table, Py_ssize_t table_size, int64_t position) noexcept nogil:
    cdef uint64_t at = (<uint64_t>position * 0x9E3779B97F4A7C15ULL) >> 20
    while True:
        at &= table_size - 1
        if table[2 * at] == 0 or table[2 * at] == position + 1:
            return table + 2 * at
        at += 1


cdef int check_disjoint(list arrays, tuple names) except -1:
    cdef Py_ssize_t i, earlier
    for i in range(len(arrays)):
        for earlier in range(i):
            if overlaps(<cnp.ndarray>arrays[i], <cnp.ndarray>arrays[earlier]):
                raise ValueError(
                    f"out.{names[i]} must have memory of its own, got one that overlaps out.{names[earlier]}."
                )
    return 0


cdef class Sampler:
    """Chooses rows uniformly, from the ring's random stream. Other distributions override the cdef methods.

    `outputs` has the fields that a sampler adds to a batch, or is None.
    """

    def __cinit__(self, Ring ring not None, *_options):
        self.ring = ring

    cdef void on_write(self, int64_t slot) noexcept nogil:
        """A writer has put a new row in `slot`."""

    cdef int begin(self, Draw* draw) except -1 nogil:
        """Refuse a draw that cannot be made."""
        draw.size = self.ring.storage.size
        if draw.size == 0:
            raise ValueError("Cannot sample from an empty buffer.")
        if not draw.replace and draw.count > draw.size:
            with gil:
                raise ValueError(
                    f"batch_size must be at most the {draw.size} stored with replace=False, got {draw.count}."
                )
        return 0

    cdef Py_ssize_t scratch_words(self, const Draw* draw) noexcept nogil:
        if draw.replace:
            return 0
        cdef Py_ssize_t words = 4
        while words < 4 * min(draw.count, self.ring.storage.capacity):
            words *= 2
        return words

    cdef void choose(self, Draw* draw, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Fill a part of `draw.slots`."""
        cdef Py_ssize_t i, size = draw.size
        cdef int64_t* slots = draw.slots
        cdef Rng rng = self.ring.rng  # a copy stays in registers
        if draw.replace:
            for i in range(start, stop):
                slots[i] = rng_below(&rng, size)
        else:
            choose_distinct(&rng, size, slots, start, stop, draw.scratch, self.scratch_words(draw) // 2)
        self.ring.rng = rng

    cdef void weigh(self, Draw* draw, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Fill a part of `draw.outputs`, once every slot is chosen."""

    def sample(self, Py_ssize_t count, bint replace, out, double beta=0):
        """An array for each field of the ring's batches, then of `outputs`.

        `out` is None, has as many, or is an `Allocator` of them.
        """
        cdef Ring ring = self.ring
        cdef Layout layout = ring.batch_layout
        if needs_lock(ring, count > layout.chunk_rows):
            with ring:
                return self.sample(count, replace, out, beta)
        if callable(out):
            out = out(layout.fields + (() if self.outputs is None else self.outputs.fields), count)
        cdef list batch = layout.new_batch(count, layout.width, out), outputs = None
        cdef Py_ssize_t start, stop, added = 0 if self.outputs is None else self.outputs.width
        cdef Scratch scratch
        _owner = reserve(&scratch, added + count)
        if added:
            outputs = self.outputs.new_batch(count, added, None if out is None else out[layout.width:])
            point_at(outputs, scratch.arrays)
        if out is not None:
            check_disjoint(batch + (outputs or []), layout.names + (self.outputs.names if added else ()))
        cdef Draw draw = Draw(count, replace, beta, <int64_t*>scratch.arrays + added, NULL, scratch.arrays, 0)
        cdef cnp.npy_intp words = self.scratch_words(&draw)
        if words:
            zeros = cnp.PyArray_ZEROS(1, &words, cnp.NPY_INT64, 0)
            draw.scratch = integers(zeros)

        self.begin(&draw)
        stop = 0
        while stop < count:
            start, stop = stop, min(stop + layout.chunk_rows, count)
            self.choose(&draw, start, stop)
            check_signals(ring)
        stop = 0
        while added and stop < count:
            start, stop = stop, min(stop + layout.chunk_rows, count)
            self.weigh(&draw, start, stop)
            check_signals(ring)
        ring.fill_sample(batch, draw.slots, count, replace)
        return batch + outputs if added else batch


def shuffled(Ring ring not None, str until, str valid):
    """One epoch of a locked ring, as from `take`. `valid` may name a flag that a row must have."""
    cdef Py_ssize_t flag = -1 if valid is None else ring.layout.columns[ring.layout.names.index(valid)].offset
    cdef Scratch scratch
    _owner = reserve(&scratch, ring.storage.size)
    cdef int64_t* order = <int64_t*>scratch.arrays
    cdef Py_ssize_t count = list_slots(&ring.storage, flag, order), stop = count
    while stop > 0:
        shuffle(&ring.rng, order, stop - (1 << 20), stop)
        check_signals(ring)
        stop -= 1 << 20
    batch = ring.new_batch(count, until)
    ring.fill(batch, order, count)
    return batch
