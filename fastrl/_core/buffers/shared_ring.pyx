"""A ring in a file that several processes add to and sample at once. slots.h has the protocol.

Slots [0, storage.size) may have holes: rows that a writer is filling, or died filling. `size` leaves out
those that were never published, and those of the dead.
"""

import time

import numpy as np

from fastrl._core.buffers.files import stored_array

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from fastrl._core.buffers.layout cimport Scratch, integers, point_at, reserve
from fastrl._core.buffers.mapping cimport (
    SEATS,
    STAMP_BYTES,
    Clock,
    Seat,
    gather_whole,
    is_occupied,
    seats_in_use,
    set_clock,
    slot_held,
    turns_of,
)
from fastrl._core.buffers.ring cimport Ring, check_signals
from fastrl._core.rng cimport rng_below

cnp.import_array()

cdef enum:
    RUN = 256  # rows between reading their stamps and checking them

cdef int64_t COUNT_BITS = (<int64_t>1 << 61) - 1  # so that sums fit, whatever the file holds
cdef double PATIENCE = 1  # seconds that a call waits for living writers whose rows it cannot do without


def new_ring(fields, capacity, *, files, bint linked, **options):
    """A ring in memory, or in `files`. Rows that are `linked` depend on each other, and have one writer."""
    if files is not None:
        files.linked = linked
    return (Ring if files is None or linked else SharedRing)(fields, capacity, files=files, **options)


@cython.final
cdef class SharedRing(Ring):
    cdef readonly object stamps
    cdef list own_arrays

    def __cinit__(self, fields, capacity, *, files, bint reservoir=False, **_options):
        clock = files.array("clock", (sizeof(Clock) // 8,), np.int64, "A buffer")
        seats = files.array("seats", (SEATS, sizeof(Seat) // 8), np.int64, "A buffer")
        self.slots = &self.mapping.slots
        self.slots.clock, self.slots.seats = <Clock*>integers(clock), <Seat*>integers(seats)
        self.slots.rows, self.slots.stride = self.storage.rows, self.storage.stride
        self.slots.capacity, self.slots.reservoir = capacity, reservoir
        self.stamps, self.own_arrays = self.table[:, :STAMP_BYTES].view(np.int64)[:, 0], []
        if reservoir:
            self.arrivals = self.stamps

    def allocate(self, str name, shape, dtype, str what):
        """Each handle follows its own environments, so these arrays are in memory."""
        self.own_arrays.append(stored_array(None, name, shape, dtype, what))
        return self.own_arrays[len(self.own_arrays) - 1]

    def take_over(self, SharedRing draft not None):
        Ring.take_over(self, draft)
        for ours, theirs in zip(self.own_arrays, draft.own_arrays, strict=True):
            ours[...] = theirs

    cdef int refresh(self) except -1:
        cdef int64_t turns = turns_of(self.slots)
        self.storage.size, self.storage.ptr = min(turns, self.storage.capacity), turns % self.storage.capacity
        self.storage.seen = turns + (self.slots.clock.earlier & COUNT_BITS)
        self.storage.first_key = self.slots.clock.base & COUNT_BITS
        return 0

    @property
    def slots_used(self):
        return self.storage.size

    cdef Py_ssize_t count_rows(self) except -1:
        return self.storage.size - len(self.holes())

    cdef list holes(self):
        """The slots that do not count as rows."""
        cdef Py_ssize_t seat, slot
        cdef bint was_full = turns_of(self.slots) > self.slots.capacity
        found = []
        for seat in range(seats_in_use(self.slots)):
            slot = slot_held(self.slots, seat)
            if 0 <= slot < self.storage.size and not (was_full and is_occupied(self.slots, seat)):
                found.append(slot)
        return found

    cdef bint has_other_writers(self) noexcept:
        cdef Py_ssize_t seat
        for seat in range(seats_in_use(self.slots)):
            if is_occupied(self.slots, seat):
                return True
        return False

    def at_rest(self):
        """None, unless the slots can be read as those of any ring, for as long as this gives the same."""
        writers = self.slots.clock.writers
        if self.has_other_writers():
            return None
        self.refresh()
        return None if self.holes() else writers

    def set_counts(self, Py_ssize_t size, int64_t seen):
        """Rows that are declared so are in a draft, and await `seal`."""
        Ring.set_counts(self, size, seen)
        turns = seen if size == self.storage.capacity else size
        set_clock(self.slots, turns, seen - turns)

    def seal(self):
        cdef Py_ssize_t start, size = self.storage.size
        if self.arrivals is not None:
            self.stamps[self.oldest_first()] = np.arange(1, size + 1)
            return
        for start in range(0, size, 1 << 16):
            slots = np.arange(start, min(start + (1 << 16), size))
            self.stamps[slots] = 1 + (slots - self.storage.ptr) % size

    cdef Py_ssize_t read(self, list batch, Py_ssize_t at, const int64_t* slots, Py_ssize_t count,
                         int64_t* stamps) except -1:
        """Copy slots into the batch from entry `at` on. Returns how many are torn: their `stamps` are 0."""
        cdef Py_ssize_t index, run, done = 0, torn = 0, width = len(batch)
        cdef Scratch scratch
        _owner = reserve(&scratch, width)
        while done < count:
            run = min(count - done, RUN, self.layout.chunk_rows)
            point_at(batch, scratch.arrays)
            for index in range(width):
                scratch.arrays[index] += (at + done) * self.layout.columns[index].nbytes
            torn += gather_whole(self.slots, slots + done, run, self.storage.columns, scratch.arrays, width,
                                 stamps + done)
            done += run
            check_signals(self)
        return torn

    cdef int fill_sample(self, list batch, int64_t* slots, Py_ssize_t count, bint replace) except -1:
        """A row that is torn gives way to another."""
        cdef Scratch scratch
        _owner = reserve(&scratch, count)
        cdef int64_t* stamps = <int64_t*>scratch.arrays
        if not self.read(batch, 0, slots, count, stamps):
            return 0
        cdef Py_ssize_t i, tries, size = self.storage.size
        taken = set() if replace else {slots[i] for i in range(count) if stamps[i]}
        for i in range(count):
            tries, deadline = 0, None
            while not stamps[i]:
                if tries % 1024 == 16:
                    if not (replace or self.count_rows() >= count or self.has_other_writers()):
                        self.refuse_sample(count, replace)
                    check_signals(self)
                if tries > 40 * size + 64:  # each free slot has had its chance
                    deadline = deadline or time.monotonic() + PATIENCE
                    if not self.wait_for_writers(deadline):
                        self.refuse_sample(count, replace)
                    tries = 0
                tries += 1
                slots[i] = rng_below(&self.rng, size)
                if slots[i] not in taken:
                    self.read(batch, i, slots + i, 1, stamps + i)
            if not replace:
                taken.add(slots[i])
        return 0

    cdef bint wait_for_writers(self, double deadline) except -1:
        if time.monotonic() > deadline or not self.has_other_writers():
            return False
        time.sleep(1e-4)
        return True

    cdef refuse_sample(self, Py_ssize_t count, bint replace):
        stored = self.count_rows()
        if stored == 0:
            raise ValueError("Cannot sample from an empty buffer.")
        if stored < count and not replace:
            raise ValueError(
                f"batch_size must be at most the {stored} stored with replace=False, got {count}."
            )
        self.refuse_missing_rows()

    cdef refuse_missing_rows(self):
        if self.has_other_writers():
            raise BlockingIOError(f"Stopped writers hold too many rows of the buffer in {self.files.name}.")
        self.files.damaged("it lacks rows that it counts")

    def take_whole(self, slots, str until=None):
        """The whole rows of these filled slots, as from `take`, and their stamps."""
        cdef cnp.ndarray order = np.array(slots, np.int64)
        self.check_filled(order)
        cdef Py_ssize_t i, count = len(order)
        batch, stamps = self.new_batch(count, until), np.empty(count, np.int64)
        if not self.read(batch, 0, integers(order), count, integers(stamps)):
            return batch, stamps
        for i in np.flatnonzero(stamps == 0):  # most were being overwritten, and are whole again
            self.read(batch, i, integers(order) + i, 1, integers(stamps) + i)
        return [array[stamps > 0] for array in batch], stamps[stamps > 0]

    def take(self, slots=None, str until=None):
        """Leaves out the rows that are being written. Those that arrive meanwhile come last."""
        newest = self.slots.clock.base + turns_of(self.slots)
        self.refresh()
        batch, stamps = self.take_whole(self.oldest_first() if slots is None else slots, until)
        if slots is not None or stamps.max(initial=0) <= newest:
            return batch
        order = np.argsort(np.where(stamps > newest, stamps, 0), kind="stable")
        return [array[order] for array in batch]

    cdef oldest_first(self):
        if self.arrivals is None:
            return Ring.oldest_first(self)
        return np.argsort(self.stamps[:self.storage.size].copy(), kind="stable")

    cdef list take_entries(self, entries):
        """In place of a row that is being overwritten, the next one."""
        cdef Py_ssize_t i, tries, count = len(entries), size = self.storage.size, oldest = self.storage.ptr
        holes = np.array(self.holes(), np.int64)
        if self.arrivals is None:
            for hole in np.sort((holes - oldest) % max(size, 1)):
                entries = entries + (entries >= hole)
            slots = (entries + oldest) % max(size, 1)
        else:
            order = self.oldest_first()
            slots = order[~np.isin(order, holes)].take(entries, mode="wrap")
        batch, stamps = self.new_batch(count, None), np.empty(count, np.int64)
        self.check_filled(slots)
        self.read(batch, 0, integers(slots), count, integers(stamps))
        for i in np.flatnonzero(stamps == 0):
            tries, deadline = 0, time.monotonic() + PATIENCE
            while self.read(batch, i, integers(slots) + i, 1, integers(stamps) + i):
                slots[i], tries = (slots[i] + 1) % size, tries + 1
                if tries % size == 0 and not self.wait_for_writers(deadline):
                    self.refuse_missing_rows()
        return batch
