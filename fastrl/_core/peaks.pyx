"""Calls that do only what the machine cannot avoid. The benchmarks report each kernel's share of them."""

cimport cython
from libc.stdint cimport int64_t

from fastrl._core.cpu cimport simd_level


cdef extern from * nogil:
    """
    #define EACH_LEVEL "peaks.h"
    #include "simd/each_level.h"
    #define compare_words_at(level, words) VARIANT(compare_words, level)(words)
    #define warp_cells_at(level, cells) VARIANT(warp_cells, level)(cells)
    """
    void compare_words_at(int level, int64_t words)
    void warp_cells_at(int level, int64_t cells)


@cython.binding(False)
def do_nothing(a=None, b=None, c=None, d=None, e=None, f=None, g=None):
    pass


def compare_words(int64_t words):
    """Compare that many pairs of 64-bit words, as the Hamming kernel does for each bit plane."""
    compare_words_at(simd_level(), words)


def warp_cells(int64_t cells):
    """The arithmetic of that many cells of DTW."""
    warp_cells_at(simd_level(), cells)
