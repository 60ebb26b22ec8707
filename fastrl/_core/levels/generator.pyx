"""What a level generator needs at each step: its history of latents, and tiles from classes."""

cimport numpy as cnp
from libc.stdint cimport uint8_t
from libc.string cimport memmove, memset, strchr

from fastrl._core.envs.dynamics cimport RUNNING, ArrayDynamics

cnp.import_array()

cdef enum:
    GROUND_ROW = 14  # above it, ground is a stair block


cdef class LatentHistory(ArrayDynamics):
    """A state is the latest actions, oldest first, and is observed as it is. Rewards are left at 0."""

    cdef int reset_env(self, Py_ssize_t i, const double* options) noexcept nogil:
        memset(&self.states[i, 0], 0, self.states.shape[1] * sizeof(double))
        return RUNNING

    cdef int step_env(self, Py_ssize_t i, const void* action, double* reward) noexcept nogil:
        cdef Py_ssize_t j, size = cnp.PyArray_DIM(self.actions_like, 1), kept = self.states.shape[1] - size
        cdef double* state = &self.states[i, 0]
        memmove(state, state + size, kept * sizeof(double))
        for j in range(size):
            state[kept + j] = (<const float*>action)[j]
        reward[0] = 0
        return RUNNING

    cdef int observe_env(self, Py_ssize_t i, void* obs, uint8_t* mask) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.states.shape[1]):
            (<float*>obs)[j] = <float>self.states[i, j]
        return RUNNING


def tiles_of(cnp.ndarray classes not None, bytes characters not None, bytes footing not None):
    """The tiles of contiguous (H, W) intp classes, or None if one is not an index of `characters`."""
    cdef cnp.ndarray tiles = cnp.PyArray_EMPTY(2, classes.shape, cnp.NPY_UINT8, 0)
    cdef const size_t* source = <size_t*>classes.data
    cdef Py_ssize_t i, width = classes.shape[1]
    cdef size_t count = len(characters)
    cdef const char* codes = characters
    cdef char* cells = tiles.data
    for i in range(cnp.PyArray_SIZE(classes)):
        if source[i] >= count:
            return None
        cells[i] = c"#" if codes[source[i]] == c"X" and i < GROUND_ROW * width else codes[source[i]]
    grow_stalks(cells, classes.shape[0], width, footing)
    return tiles


cdef void grow_stalks(char* cells, Py_ssize_t height, Py_ssize_t width, const char* footing) noexcept:
    """Stalks hold up all of a platform one or two cells long, and all but the ends of a longer one."""
    cdef Py_ssize_t i, column, left, right, below
    for i in range(height * width):
        if cells[i] != c"%":
            continue
        column, left, right = i % width, 0, 0
        while left < min(2, column) and cells[i - left - 1] == c"%":
            left += 1
        while right < min(2, width - 1 - column) and cells[i + right + 1] == c"%":
            right += 1
        below = i + width if (left > 0 and right > 0) or left + right < 2 else height * width
        while below < height * width and strchr(footing, cells[below]) == NULL:
            if cells[below] == c"-":
                cells[below] = c"|"
            below += width
