"""Measures that come from counting: pattern divergences, and the cells on which pairs of levels agree."""

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport log2
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memset

cnp.import_array()

cdef extern from * nogil:
    void __builtin_prefetch(const void* address)

cdef enum:
    CELLS_AT_ONCE = 64
    ROWS_AHEAD = 8
    FIRST_CAPACITY = 256  # patterns


cdef struct Block:
    const uint8_t* corner
    Py_ssize_t row_stride


cdef struct Pattern:
    Block example
    int32_t counts[2]  # in the two pieces that are being compared
    int64_t seen_in  # the latest era in which `see` met it


cdef inline double js_term(double count, double total, double mixture) noexcept nogil:
    return 0.5 * count / total * log2(count / total / mixture) if count else 0


cdef inline double kl_term(double a, double a_total, double b, double b_total, double eps) noexcept nogil:
    cdef double p = a / a_total if a else 0, q = b / b_total if b else 0
    return 0.5 * (p - q) * log2((p + eps) / (q + eps))


cdef inline uint64_t hash_of(Block block, Py_ssize_t size) noexcept nogil:
    cdef uint64_t value = 0
    cdef Py_ssize_t row, column
    for row in range(size):
        for column in range(size):
            value = 131 * value + block.corner[row * block.row_stride + column]
    return value * 0x9E3779B97F4A7C15ULL >> 32


cdef inline bint are_equal(Block a, Block b, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t row, column
    for row in range(size):
        for column in range(size):
            if a.corner[row * a.row_stride + column] != b.corner[row * b.row_stride + column]:
                return False
    return True


cdef class Patterns:
    """The `size` × `size` blocks of some levels' tiles, numbered so that equal blocks share a number.

    Columns are numbered when a `piece` first reaches them, so a level may still be growing to the right.
    """

    cdef list levels, starts, numbered  # for each level: its tiles, its first block, and the columns done
    cdef Py_ssize_t size, distinct, capacity, seen
    cdef int64_t era
    cdef int32_t[::1] ids  # of each block, column by column
    cdef Pattern* patterns
    cdef int32_t* present  # the patterns of the two pieces that are being compared
    cdef int32_t* slots  # a hash table of twice the capacity: an id plus 1, or 0

    def __init__(self, list levels not None, Py_ssize_t size):
        """Each level is (H, W) uint8 with contiguous rows."""
        self.levels, self.size, self.era = levels, size, 1
        self.starts, self.numbered = [0], [0] * len(levels)
        for tiles in levels:
            rows, columns = tiles.shape
            self.starts.append(max(self.starts) + max(rows - size + 1, 0) * max(columns - size + 1, 0))
        self.ids = np.empty(max(self.starts), np.int32)
        self.reserve(FIRST_CAPACITY)

    def __dealloc__(self):
        free(self.patterns)
        free(self.present)
        free(self.slots)

    def piece(self, Py_ssize_t column, Py_ssize_t width, Py_ssize_t level=0):
        """The range of the blocks within `width` columns from `column`, cut off at the level's right edge."""
        cdef cnp.ndarray tiles = self.levels[level]
        cdef Py_ssize_t rows = max(tiles.shape[0] - self.size + 1, 0), start = self.starts[level]
        cdef Py_ssize_t columns = max(tiles.shape[1] - self.size + 1, 0), row, x
        cdef Py_ssize_t stop = min(column + max(width - self.size + 1, 0), columns)
        cdef Block block = Block(NULL, tiles.strides[0])
        for x in range(<Py_ssize_t>self.numbered[level], stop):
            PyErr_CheckSignals()
            if self.distinct + rows > self.capacity:
                self.reserve(2 * self.capacity)
            for row in range(rows):
                block.corner = <uint8_t*>tiles.data + row * block.row_stride + x
                self.ids[start + x * rows + row] = self.number(block)
            self.numbered[level] = x + 1
        return start + min(column, columns) * rows, start + stop * rows

    def divergence(self, tuple a not None, tuple b not None, double eps=0):
        """The JS divergence if `eps` is 0, and otherwise the smoothed KL before its normalisation."""
        cdef double a_total = a[1] - a[0], b_total = b[1] - b[0], value = 0, in_a, in_b, mixture
        cdef Py_ssize_t i, found = self.count(b[0], b[1], 1, self.count(a[0], a[1], 0, 0))
        cdef Pattern* pattern
        for i in range(found):
            pattern = &self.patterns[self.present[i]]
            in_a, in_b = pattern.counts[0], pattern.counts[1]
            pattern.counts[0] = pattern.counts[1] = 0
            if eps:
                value += kl_term(in_a, a_total, in_b, b_total, eps)
            else:
                mixture = (in_a + in_b) / (a_total + b_total)
                value += js_term(in_a, a_total, mixture) + js_term(in_b, b_total, mixture)
        PyErr_CheckSignals()
        return value

    def see(self, tuple piece not None):
        """How many patterns occur in this piece or in the others that were seen since `forget`."""
        cdef Py_ssize_t i, start = piece[0], stop = piece[1]
        cdef Pattern* pattern
        for i in range(start, stop):
            pattern = &self.patterns[self.ids[i]]
            if pattern.seen_in != self.era:
                pattern.seen_in = self.era
                self.seen += 1
        return self.seen

    def forget(self):
        self.era, self.seen = self.era + 1, 0

    cdef Py_ssize_t count(self, Py_ssize_t i, Py_ssize_t stop, int side, Py_ssize_t found) noexcept:
        """Add the range's new patterns to the `found` that are `present`, and return their number."""
        cdef Py_ssize_t run
        cdef Pattern* pattern
        while i < stop:
            run = i + 1  # most of a level is runs of air
            while run < stop and self.ids[run] == self.ids[i]:
                run += 1
            pattern = &self.patterns[self.ids[i]]
            self.present[found] = self.ids[i]
            found += (pattern.counts[0] | pattern.counts[1]) == 0
            pattern.counts[side] += run - i
            i = run
        return found

    cdef inline int32_t number(self, Block block) noexcept:
        cdef int32_t* slot = self.slot_of(block)
        if slot[0] == 0:
            memset(&self.patterns[self.distinct], 0, sizeof(Pattern))
            self.patterns[self.distinct].example = block
            self.distinct += 1
            slot[0] = self.distinct
        return slot[0] - 1

    cdef inline int32_t* slot_of(self, Block block) noexcept:
        cdef size_t mask = 2 * self.capacity - 1, i = hash_of(block, self.size) & mask
        while self.slots[i] and not are_equal(self.patterns[self.slots[i] - 1].example, block, self.size):
            i = (i + 1) & mask
        return &self.slots[i]

    cdef int reserve(self, Py_ssize_t capacity) except -1:
        """After an error the object is of no more use."""
        cdef Py_ssize_t i
        cdef Pattern* patterns = <Pattern*>realloc(self.patterns, capacity * sizeof(Pattern))
        if patterns == NULL:
            raise MemoryError
        free(self.present)
        free(self.slots)
        self.patterns, self.capacity = patterns, capacity
        self.present = <int32_t*>calloc(capacity + 1, sizeof(int32_t))
        self.slots = <int32_t*>calloc(2 * capacity, sizeof(int32_t))
        if self.present == NULL or self.slots == NULL:
            raise MemoryError
        for i in range(self.distinct):
            PyErr_CheckSignals()
            self.slot_of(patterns[i].example)[0] = i + 1
        return 0


def agreements(const uint8_t[:, ::1] rows):
    """Over all pairs of rows, the number of columns in which the two hold the same value."""
    cdef uint32_t[CELLS_AT_ONCE][129] seen  # by ASCII code; the odd length spreads the rows over the cache
    cdef Py_ssize_t start, row, i, width
    cdef int64_t pairs
    cdef const uint8_t* cells
    cdef uint32_t* count
    total = 0
    for start in range(0, rows.shape[1], CELLS_AT_ONCE):
        PyErr_CheckSignals()
        with nogil:
            memset(seen, 0, sizeof(seen))
            pairs, width = 0, min(CELLS_AT_ONCE, rows.shape[1] - start)
            for row in range(rows.shape[0]):
                cells = &rows[row, start]
                __builtin_prefetch(&rows[min(row + ROWS_AHEAD, rows.shape[0] - 1), start + width - 1])
                for i in range(width):
                    count = &seen[i][cells[i] & 127]
                    pairs += count[0]
                    count[0] += 1
        total += pairs
    return total
