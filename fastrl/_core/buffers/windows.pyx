"""The sampler of sequence buffers: it draws the first steps of windows, and gathers what follows them."""

import numpy as np

from fastrl._core.buffers.field import Field

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from fastrl._core.buffers.layout cimport Layout, Scratch, integers, point_at, reserve
from fastrl._core.buffers.priorities cimport PrioritizedSampler
from fastrl._core.buffers.ring cimport Ring, check_signals, needs_lock
from fastrl._core.buffers.samplers cimport Draw
from fastrl._core.buffers.sequences cimport NEXT, SequenceWriter, mark
from fastrl._core.buffers.storage cimport Column, key_of
from fastrl._core.buffers.sum_tree cimport find, total
from fastrl._core.checks cimport check_apart
from fastrl._core.rng cimport rng_uniform

cnp.import_array()

cdef extern from "buffers/windows.h" nogil:
    ctypedef struct Windows:
        const char* rows
        const char* next
        Py_ssize_t stride, capacity, length, width
        const Column* columns
        char** arrays
        char* valid
        int64_t* keys

    void gather_windows(Windows windows, const int64_t* slots, Py_ssize_t start, Py_ssize_t stop)


@cython.final
cdef class WindowSampler:
    """`layout` has a batch's fields: the user's, first, valid and keys, and with priorities weights."""

    cdef SequenceWriter writer
    cdef readonly Layout layout

    def __cinit__(self, SequenceWriter writer not None):
        flags = [Field(name, (), np.dtype(np.bool_)) for name in ("first", "valid")]
        steps = [*writer.inputs.fields, *flags, Field("keys", (), np.dtype(np.int64))]
        fields = [Field(field.name, (writer.length, *field.shape), field.dtype) for field in steps]
        self.writer = writer
        self.layout = Layout(fields + [Field("weights", (), np.dtype(np.float32))] * writer.prioritized)

    def sample(self, Py_ssize_t count, double beta, out):
        """An array for each field of `layout`. `out` is None, has as many, or is an `Allocator` of them."""
        cdef SequenceWriter writer = self.writer
        cdef PrioritizedSampler starts = writer.starts
        cdef Ring ring = writer.ring
        cdef Layout layout = self.layout
        if needs_lock(ring, count > layout.chunk_rows):
            with ring:
                return self.sample(count, beta, out)
        if callable(out):
            out = out(layout.fields, count)
        cdef list batch = layout.new_batch(count, layout.width, out)
        cdef Py_ssize_t i, start, stop = 0, width = writer.inputs.width + 1
        for i in range(0 if out is None else layout.width):
            check_apart(f"out.{layout.names[i]}", batch[i], tuple(batch[:i]))
        cdef Scratch scratch
        _owner = reserve(&scratch, layout.width + 3 * count + 1)
        point_at(batch, scratch.arrays)
        cdef Draw draw
        draw.count, draw.replace, draw.beta = count, True, beta
        draw.slots = <int64_t*>scratch.arrays + layout.width
        cdef int64_t* first_keys = draw.slots + count
        cdef double* masses = <double*>first_keys + count
        cdef char* outputs[2]
        outputs[0], outputs[1] = scratch.arrays[layout.width - 1], <char*>first_keys
        draw.scratch, draw.outputs = <int64_t*>masses, outputs
        cdef Windows windows = Windows(
            ring.storage.rows, mark(writer, 0, NEXT), ring.storage.stride, ring.storage.capacity,
            writer.length, width, ring.storage.columns, scratch.arrays, scratch.arrays[width],
            <int64_t*>scratch.arrays[width + 1],
        )

        if ring.storage.size and integers(writer.totals)[0] <= 0:
            where = "environment" if writer.crosses else "episode"
            raise ValueError(
                f"Cannot sample while no {where} has length={writer.length} steps among the "
                f"{ring.storage.size} stored. Wait until num_windows is above 0, or use boundaries='pad'."
            )
        starts.begin(&draw)
        while stop < count:
            start, stop = stop, min(stop + layout.chunk_rows, count)
            if writer.prioritized:
                starts.choose(&draw, start, stop)
            else:  # independent draws, where those of `choose` are stratified
                for i in range(start, stop):
                    masses[i] = rng_uniform(&ring.rng) * total(&starts.tree)
                find(&starts.tree, masses + start, draw.slots + start, stop - start)
            check_signals(ring)
        stop = 0
        while stop < count:
            start, stop = stop, min(stop + layout.chunk_rows, count)
            if writer.prioritized:
                starts.weigh(&draw, start, stop)
            for i in range(start, stop):
                windows.keys[i * windows.length] = key_of(&ring.storage, draw.slots[i])
            gather_windows(windows, draw.slots, start, stop)
            check_signals(ring)
        return batch
