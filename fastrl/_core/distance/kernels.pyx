"""Drives the distance kernels: one pair, or every pair of two collections in tiles that threads share.

The callers in `fastrl.distance` check the arguments. Steps arrive as contiguous arrays of float64 for the
real-valued costs, and of one integer type for Hamming.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from fastrl._core.cpu cimport simd_level

cnp.import_array()

cdef extern from "dispatch.h" nogil:
    enum:
        COST_HAMMING, COST_USER, GROUP, TILE_ROWS, TILE_COLUMNS
    ctypedef ptrdiff_t (*UserCost)(const void*, const void*, ptrdiff_t, ptrdiff_t, double*) noexcept nogil
    ctypedef struct Rule:
        int cost
        bint symmetric
        ptrdiff_t window, width, itemsize
        UserCost user_cost
    ctypedef struct Band:
        ptrdiff_t low, high
    ctypedef struct Packed:
        const void* data
        const int64_t* starts
        const int64_t* lengths
        ptrdiff_t values, planes
    ctypedef struct Tile:
        double distances[TILE_ROWS][TILE_COLUMNS]
        ptrdiff_t x, y, rows, columns
        bint upper
    ctypedef struct Sweep:
        Band band
        double* cells
        ptrdiff_t failed_i, failed_j
    ctypedef struct ByteSet:
        pass
    ctypedef struct Kernels:
        int64_t hamming_pair(const void*, const void*, ptrdiff_t, ptrdiff_t) nogil
        void collect_bytes(const uint8_t*, ptrdiff_t, ByteSet*) nogil
        void pack_planes(
            const uint8_t*, ptrdiff_t, ptrdiff_t, const ByteSet*, ptrdiff_t, ptrdiff_t, uint64_t*
        ) nogil
        bint sweep_diagonals(Sweep*, ptrdiff_t, ptrdiff_t) nogil
        void dtw_tile_reals(const Rule*, const Packed*, const Packed*, Tile*, double*) nogil
        void dtw_tile_symbols(const Rule*, const Packed*, const Packed*, Tile*, double*) nogil
        void hamming_tile(const Packed*, const Packed*, Tile*) nogil

    Kernels kernels_at(int level)
    void byte_set_add(ByteSet*, uint8_t)
    bint byte_set_has(const ByteSet*, uint8_t)
    ptrdiff_t sweep_scratch(const Rule*, ptrdiff_t n, ptrdiff_t m)
    void sweep_start(Sweep*, const Rule*, const void* a, ptrdiff_t n, const void* b, ptrdiff_t m, double*)
    ptrdiff_t tile_scratch(ptrdiff_t m)
    int64_t __sync_fetch_and_add(int64_t*, int64_t)

GROUP_SIZE = GROUP
TILE_SHAPE = (TILE_ROWS, TILE_COLUMNS)

cdef enum:
    WORK_BETWEEN_CHECKS = 1 << 18  # values compared between two reads of the clock
    USER_COST_WORK = 1 << 10  # what one call of a user's cost counts as, since it may be slow


class UserCostError(Exception):
    """The user's cost raised, or gave NaN or minus infinity, for steps `args` = (i, j, x, y)."""


class Cancelled(Exception):
    """Another thread has cancelled the job."""


ctypedef struct InterruptCheck:  # lets a long call be interrupted, without taking the GIL often
    int64_t work
    double last_signal_check
    int64_t* cancelled


cdef int check_interrupt(InterruptCheck* check, int64_t work) except -1 nogil:
    cdef timespec clock
    check.work += work
    if check.work < WORK_BETWEEN_CHECKS:
        return 0
    check.work = 0
    if check.cancelled != NULL and __sync_fetch_and_add(check.cancelled, 0):
        raise Cancelled
    clock_gettime(CLOCK_MONOTONIC, &clock)
    cdef double now = clock.tv_sec + 1e-9 * clock.tv_nsec
    if check.last_signal_check == 0:
        check.last_signal_check = now
    elif now - check.last_signal_check > 0.1:
        check.last_signal_check = now
        with gil:
            PyErr_CheckSignals()
    return 0


cdef inline void* cache_aligned(void* memory) noexcept nogil:
    """The first whole cache line of an allocation that has 64 bytes to spare."""
    return <char*>memory + (-<size_t>memory & 63)


cdef void* allocate(size_t nbytes) except NULL:
    cdef void* memory = malloc(nbytes + 64)
    if memory == NULL:
        raise MemoryError(f"The system refused {nbytes / 1e9:,.1f} GB of working memory for the distances.")
    return memory


cdef Rule make_rule(tuple warping, ptrdiff_t width, ptrdiff_t itemsize) except *:
    """From the `spec` of an `arguments.Warping`."""
    cdef size_t address = warping[3]
    cdef int cost = COST_USER if address else warping[0]
    return Rule(cost, warping[2], warping[1], width, itemsize, <UserCost><void*>address)


cdef int warp(
    const Kernels* kernels, const Rule* rule, const void* a, ptrdiff_t n, const void* b, ptrdiff_t m,
    double* scratch, InterruptCheck* check, double* distance, ptrdiff_t x=0, ptrdiff_t y=0,
) except -1 nogil:
    cdef Sweep sweep
    sweep_start(&sweep, rule, a, n, b, m, scratch)
    cdef int64_t work = min(n, m, sweep.band.high - sweep.band.low + 1) * (
        rule.width + (USER_COST_WORK if rule.cost == COST_USER else 0)
    )
    cdef ptrdiff_t start = 0, stop, stride = WORK_BETWEEN_CHECKS // work + 1
    while start < n + m - 1:
        stop = min(start + stride, n + m - 1)
        if not kernels.sweep_diagonals(&sweep, start, stop):
            with gil:
                raise UserCostError(sweep.failed_i, sweep.failed_j, x, y)
        check_interrupt(check, work * (stop - start))
        start = stop
    distance[0] = sweep.cells[n - 1]
    return 0


def hamming(cnp.ndarray a, cnp.ndarray b):
    cdef Kernels kernels = kernels_at(simd_level())
    cdef ptrdiff_t count = cnp.PyArray_SIZE(a), itemsize = cnp.PyArray_ITEMSIZE(a)
    cdef int64_t distance
    if count < WORK_BETWEEN_CHECKS:
        return kernels.hamming_pair(cnp.PyArray_DATA(a), cnp.PyArray_DATA(b), count, itemsize)
    with nogil:
        distance = kernels.hamming_pair(cnp.PyArray_DATA(a), cnp.PyArray_DATA(b), count, itemsize)
    return distance


def dtw(cnp.ndarray a, cnp.ndarray b, tuple warping):
    cdef Kernels kernels = kernels_at(simd_level())
    cdef ptrdiff_t n = cnp.PyArray_DIM(a, 0), m = cnp.PyArray_DIM(b, 0)
    cdef Rule rule = make_rule(warping, cnp.PyArray_SIZE(a) // n, cnp.PyArray_ITEMSIZE(a))
    cdef InterruptCheck check = InterruptCheck(0, 0, NULL)
    cdef double distance
    cdef void* memory = allocate(sweep_scratch(&rule, n, m) * sizeof(double))
    try:
        with nogil:
            warp(
                &kernels, &rule, cnp.PyArray_DATA(a), n, cnp.PyArray_DATA(b), m,
                <double*>cache_aligned(memory), &check, &distance,
            )
    finally:
        free(memory)
    return distance


def alphabet(list arrays):
    """The values that occur in some uint8 arrays, as bytes."""
    cdef Kernels kernels = kernels_at(simd_level())
    cdef InterruptCheck check = InterruptCheck(0, 0, NULL)
    cdef ByteSet seen
    cdef const uint8_t* data
    cdef ptrdiff_t left, count
    cdef cnp.ndarray array
    memset(&seen, 0, sizeof(seen))
    for array in arrays:
        data, left = <const uint8_t*>cnp.PyArray_DATA(array), cnp.PyArray_SIZE(array)
        with nogil:
            while left:
                count = min(left, <ptrdiff_t>WORK_BETWEEN_CHECKS)
                kernels.collect_bytes(data, count, &seen)
                check_interrupt(&check, count)
                data, left = data + count, left - count
    cdef int value
    return bytes([value for value in range(256) if byte_set_has(&seen, value)])


cdef class Side:
    """One collection: item i is rows starts[i] to starts[i + 1] of `steps`."""

    cdef cnp.ndarray steps, packed_data
    cdef const int64_t[::1] starts, order, lengths, group_starts
    cdef Packed packed
    cdef ptrdiff_t count, width, itemsize, longest

    def __init__(self, cnp.ndarray steps, const int64_t[::1] starts):
        cdef ptrdiff_t item
        self.steps, self.starts = steps, starts
        self.count, self.width = starts.shape[0] - 1, cnp.PyArray_DIM(steps, 1)
        self.itemsize, self.order = cnp.PyArray_ITEMSIZE(steps), None
        for item in range(self.count):
            self.longest = max(self.longest, self.length(item))

    cdef inline ptrdiff_t length(self, ptrdiff_t item) noexcept nogil:
        return self.starts[item + 1] - self.starts[item]

    cdef inline const char* item(self, ptrdiff_t item) noexcept nogil:
        return cnp.PyArray_BYTES(self.steps) + self.starts[item] * self.width * self.itemsize

    cdef inline ptrdiff_t original(self, ptrdiff_t place) noexcept nogil:
        return place if self.order is None else self.order[place]

    cdef inline uint64_t* packed_item(self, ptrdiff_t place) noexcept nogil:
        cdef ptrdiff_t group = self.group_starts[place // GROUP] * self.packed.values * GROUP
        return <uint64_t*>self.packed.data + group + place % GROUP

    def lay_out(self, order, lengths, group_starts, cnp.ndarray zeros, ptrdiff_t values, ptrdiff_t planes):
        """Take the layout of `Packed` (see types.h), with item order[p] in place p; None keeps the order."""
        self.order, self.lengths, self.group_starts, self.packed_data = order, lengths, group_starts, zeros
        self.packed = Packed(
            cache_aligned(cnp.PyArray_DATA(zeros)), &self.group_starts[0], &self.lengths[0], values, planes
        )

    def pack_reals(self):
        cdef ptrdiff_t place, k
        cdef const double* source
        cdef double* target
        cdef InterruptCheck check = InterruptCheck(0, 0, NULL)
        with nogil:
            for place in range(self.count):
                source = <const double*>self.item(self.original(place))
                target = <double*>self.packed_item(place)
                for k in range(self.lengths[place] * self.width):
                    target[k * GROUP] = source[k]
                check_interrupt(&check, self.lengths[place] * self.width)

    def pack_planes(self, cnp.ndarray layer, bytes alphabet, ptrdiff_t first, ptrdiff_t count):
        """Number the bytes of `layer` by their place in `alphabet`, into `count` planes from `first` on."""
        cdef Kernels kernels = kernels_at(simd_level())
        cdef InterruptCheck check = InterruptCheck(0, 0, NULL)
        cdef ByteSet sets[8]
        cdef ptrdiff_t number, plane, place
        cdef const uint8_t* data = <const uint8_t*>cnp.PyArray_DATA(layer)
        memset(sets, 0, sizeof(sets))
        for number in range(len(alphabet)):
            for plane in range(count):
                if number >> plane & 1:
                    byte_set_add(&sets[plane], alphabet[number])
        with nogil:
            for place in range(self.count):
                kernels.pack_planes(
                    data + self.starts[self.original(place)] * self.width, self.lengths[place], self.width,
                    sets, count, self.packed.planes, self.packed_item(place) + first * GROUP,
                )
                check_interrupt(&check, self.lengths[place] * self.width)


cdef class Job:
    """Distances from each of `xs` to each of `ys`: Hamming if `warping` is None, and otherwise DTW.

    With `indices`, each x's nearest goes to `distances` and `indices`, which start as infinity and -1.
    Otherwise `distances` is the whole matrix, or the condensed one if `upper`. Any number of threads may
    `run` at once.
    """

    cdef Side xs, ys
    cdef Kernels kernels
    cdef Rule rule
    cdef bint warps, upper, skip_zero
    cdef ptrdiff_t rows, columns
    cdef int64_t tile_work, next_tile, cancelled
    cdef double[::1] distances
    cdef int64_t[::1] indices
    cdef PyThread_type_lock lock

    def __init__(
        self, Side xs, Side ys, tuple warping, tuple tile_shape, int64_t pair_work, double[::1] distances,
        int64_t[::1] indices, bint upper, bint skip_zero,
    ):
        self.xs, self.ys, self.distances, self.indices = xs, ys, distances, indices
        self.upper, self.skip_zero, self.warps = upper, skip_zero, warping is not None
        self.rule = make_rule(warping or (COST_HAMMING, 0, False, 0), xs.width, xs.itemsize)
        self.rows, self.columns = tile_shape
        self.tile_work = self.rows * self.columns * pair_work
        self.kernels = kernels_at(simd_level())
        self.lock = PyThread_allocate_lock()
        if self.lock == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    def cancel(self):
        __sync_fetch_and_add(&self.cancelled, 1)

    def run(self):
        """Work on tiles until none is left, or until the job is cancelled."""
        cdef ptrdiff_t doubles = 0
        if self.warps and self.xs.packed.data != NULL:
            doubles = tile_scratch(self.ys.longest)
        elif self.warps:
            doubles = sweep_scratch(&self.rule, self.xs.longest, self.ys.longest)
        cdef size_t tile_bytes = sizeof(Tile) + 64
        cdef void* memory = allocate(tile_bytes + doubles * sizeof(double))
        cdef Tile* tile = <Tile*>cache_aligned(memory)
        try:
            with nogil:
                self.take_tiles(tile, <double*>cache_aligned(tile + 1))
        except Cancelled:
            pass
        except BaseException:
            self.cancel()
            raise
        finally:
            free(memory)

    cdef int take_tiles(self, Tile* tile, double* scratch) except -1 nogil:
        cdef InterruptCheck check = InterruptCheck(0, 0, &self.cancelled)
        cdef int64_t number, across = (self.ys.count + self.columns - 1) // self.columns
        tile.upper = self.upper
        while True:
            number = __sync_fetch_and_add(&self.next_tile, 1)
            tile.x, tile.y = number // across * self.rows, number % across * self.columns
            if tile.x >= self.xs.count:
                return 0
            tile.rows = min(self.rows, self.xs.count - tile.x)
            tile.columns = min(self.columns, self.ys.count - tile.y)
            if self.upper and tile.x >= tile.y + tile.columns - 1:
                continue
            self.measure(tile, scratch, &check)
            if self.indices is None:
                self.store(tile)
            else:
                self.keep_nearest(tile)
            check_interrupt(&check, self.tile_work)

    cdef int measure(self, Tile* tile, double* scratch, InterruptCheck* check) except -1 nogil:
        cdef ptrdiff_t x, y
        cdef double* distance
        if self.xs.packed.data == NULL:
            for x in range(tile.x, tile.x + tile.rows):
                for y in range(max(tile.y, x + 1) if self.upper else tile.y, tile.y + tile.columns):
                    distance = &tile.distances[x - tile.x][y - tile.y]
                    if self.warps:
                        warp(
                            &self.kernels, &self.rule, self.xs.item(x), self.xs.length(x), self.ys.item(y),
                            self.ys.length(y), scratch, check, distance, x, y,
                        )
                    else:
                        distance[0] = self.kernels.hamming_pair(
                            self.xs.item(x), self.ys.item(y), self.rule.width, self.rule.itemsize
                        )
        elif not self.warps:
            self.kernels.hamming_tile(&self.xs.packed, &self.ys.packed, tile)
        elif self.rule.cost == COST_HAMMING:
            self.kernels.dtw_tile_symbols(&self.rule, &self.xs.packed, &self.ys.packed, tile, scratch)
        else:
            self.kernels.dtw_tile_reals(&self.rule, &self.xs.packed, &self.ys.packed, tile, scratch)
        return 0

    cdef inline ptrdiff_t position(self, ptrdiff_t x, ptrdiff_t y) noexcept nogil:
        if not self.upper:
            return x * self.ys.count + y
        x, y = min(x, y), max(x, y)  # only items with a symmetric cost are reordered
        return x * self.ys.count - x * (x + 1) // 2 + y - x - 1

    cdef void store(self, const Tile* tile) noexcept nogil:
        cdef ptrdiff_t row, column, first, x
        for row in range(tile.rows):
            x = self.xs.original(tile.x + row)
            first = max(tile.x + row + 1 - tile.y, 0) if self.upper else 0
            if self.ys.order is not None:
                for column in range(first, tile.columns):
                    self.distances[self.position(x, self.ys.order[tile.y + column])] = (
                        tile.distances[row][column]
                    )
            elif first < tile.columns:
                memcpy(
                    &self.distances[self.position(x, tile.y + first)], &tile.distances[row][first],
                    (tile.columns - first) * sizeof(double),
                )

    cdef void keep_nearest(self, const Tile* tile) noexcept nogil:
        cdef double best[TILE_ROWS]
        cdef int64_t nearest[TILE_ROWS]
        cdef ptrdiff_t row, column, x
        cdef double distance
        for row in range(tile.rows):
            best[row], nearest[row] = INFINITY, -1
            for column in range(tile.columns):
                distance = tile.distances[row][column]
                if distance <= best[row] and not (self.skip_zero and distance == 0):
                    keep_nearer(distance, self.ys.original(tile.y + column), &best[row], &nearest[row])
        PyThread_acquire_lock(self.lock, WAIT_LOCK)
        for row in range(tile.rows):
            x = self.xs.original(tile.x + row)
            keep_nearer(best[row], nearest[row], &self.distances[x], &self.indices[x])
        PyThread_release_lock(self.lock)


cdef inline void keep_nearer(double distance, int64_t index, double* best, int64_t* nearest) noexcept nogil:
    """Ties go to the lower index, whatever order the tiles come in. Unsigned, -1 is the highest."""
    if distance < best[0] or (distance == best[0] and <uint64_t>index < <uint64_t>nearest[0]):
        best[0], nearest[0] = distance, index
