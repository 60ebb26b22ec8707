/* What the distance kernels are given, and the band within which DTW may warp. */
#ifndef FASTRL_DISTANCE_TYPES_H
#define FASTRL_DISTANCE_TYPES_H

#include <stddef.h>
#include <stdint.h>

#include "simd/cpu.h"

/* GCC would move a minimum into vector registers, and with it every loop counter that starts from one. */
FASTRL_INLINE ptrdiff_t kept_scalar(ptrdiff_t value) {
    __asm__("" : "+r"(value));
    return value;
}

FASTRL_INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return kept_scalar(a < b ? a : b); }
FASTRL_INLINE ptrdiff_t larger(ptrdiff_t a, ptrdiff_t b) { return kept_scalar(a > b ? a : b); }

enum { COST_EUCLIDEAN, COST_SQEUCLIDEAN, COST_MANHATTAN, COST_HAMMING, COST_USER };

/* Sets out[c] to the cost of step c of `a` against step count - 1 - c of `b`, which is one anti-diagonal.
 * Returns how many it set, which is fewer than `count` if the next one failed. */
typedef ptrdiff_t (*UserCost)(const void* a, const void* b, ptrdiff_t width, ptrdiff_t count, double* out);

typedef struct {
    int cost;
    int symmetric;      /* the band's convention */
    ptrdiff_t window;   /* its radius */
    ptrdiff_t width;    /* values in a step */
    ptrdiff_t itemsize; /* bytes in a value */
    UserCost user_cost;
} Rule;

/* Step i of the first sequence may meet step j of the second when low <= j - i <= high. */
typedef struct {
    ptrdiff_t low, high;
} Band;

FASTRL_INLINE Band band_of(const Rule* rule, ptrdiff_t n, ptrdiff_t m) {
    ptrdiff_t window = smaller(rule->window, larger(n, m));
    if (rule->symmetric) {
        ptrdiff_t radius = larger(window, larger(n - m, m - n));
        return (Band){-radius, radius};
    }
    return (Band){-window - larger(n - m, 0), window + larger(m - n, 0)};
}

/* Items laid out for many pairs at once. They come in groups, whose members lie side by side:
 * value k of step s of item i is at data[((starts[i / GROUP] + s) * values + k) * GROUP + i % GROUP].
 * A value is a double or, for symbols, 64 positions of one bit plane, with a position's planes adjacent. */
enum { GROUP = 8 };

typedef struct {
    const void* data;
    const int64_t* starts;
    const int64_t* lengths; /* ascending, with the last one repeated to fill its group */
    ptrdiff_t values;
    ptrdiff_t planes;
} Packed;

FASTRL_INLINE ptrdiff_t packed_offset(const Packed* items, ptrdiff_t item) {
    return items->starts[item / GROUP] * items->values * GROUP + item % GROUP;
}

/* A rectangle of pairs, which starts on a group's boundary on both sides if the items are packed. */
enum { TILE_ROWS = 64, TILE_COLUMNS = 32 };

typedef struct {
    double distances[TILE_ROWS][TILE_COLUMNS];
    ptrdiff_t x, y, rows, columns;
    int upper; /* only pairs with x < y are wanted */
} Tile;

/* How many rows have a wanted pair in the tile's first `columns` columns. */
FASTRL_INLINE ptrdiff_t wanted_rows(const Tile* tile, ptrdiff_t columns) {
    return tile->upper ? smaller(tile->rows, tile->y + columns - 1 - tile->x) : tile->rows;
}

#endif
