/* Moving rows between a ring, which stores each row whole, and the caller's arrays, one for each field. */
#ifndef FASTRL_COPY_H
#define FASTRL_COPY_H

#include <stdint.h>
#include <string.h>

#include "simd/cpu.h"

/* One field of a row, and the caller's array for it. */
typedef struct {
    intptr_t offset, nbytes;
    char *array;
} Column;

enum { BLOCK = 16 };                        /* rows */
enum { NARROW_ROW = 64, LONG_ROW = 2048 }; /* bytes */

/* memcpy, without the call for the few bytes that most fields have. */
FASTRL_INLINE void copy_bytes(char *to, const char *from, intptr_t n) {
#define BOTH_ENDS(size) memcpy(to, from, size), memcpy(to + n - size, from + n - size, size)
    if (n > 64) memcpy(to, from, n);
    else if (n >= 32) BOTH_ENDS(32);
    else if (n >= 16) BOTH_ENDS(16);
    else if (n >= 8) BOTH_ENDS(8);
    else if (n >= 4) BOTH_ENDS(4);
    else if (n >= 2) BOTH_ENDS(2);
    else if (n == 1) *to = *from;
#undef BOTH_ENDS
}

/* Runs `copy` for each i in [first, last), with `n` a constant where it is one of the common sizes. */
#define FOR_ROWS(nbytes, copy)                                      \
    switch (nbytes) {                                               \
    case 1: FOR_ROWS_OF(1, copy); break;                            \
    case 4: FOR_ROWS_OF(4, copy); break;                            \
    case 8: FOR_ROWS_OF(8, copy); break;                            \
    case 16: FOR_ROWS_OF(16, copy); break;                          \
    default: FOR_ROWS_OF(nbytes, copy);                             \
    }
#define FOR_ROWS_OF(size, copy) for (intptr_t i = first, n = size; i < last; i++) copy

/* Row `slots[i]` of the ring goes to entry i of each column's array, for i in [0, count). */
typedef struct {
    const char *rows;
    intptr_t stride;
    const int64_t *slots;
    intptr_t count;
    const Column *columns;
    intptr_t width;
} Gather;

/* Into the second-level cache, which can wait for more lines at once than the first. */
FASTRL_INLINE void prefetch_bytes(const char *start, intptr_t n) {
    for (intptr_t at = 0; at < n; at += 64) __builtin_prefetch(start + at, 0, 2);
    __builtin_prefetch(start + n - 1, 0, 2);
}

FASTRL_INLINE void prefetch_row(Gather g, intptr_t i) {
    if (i < g.count) prefetch_bytes(g.rows + g.slots[i] * g.stride, g.stride);
}

/* Rows of up to a cache line, where the cost is the loops: a block at a time, field by field. */
static inline void gather_narrow(Gather g, intptr_t start, intptr_t stop) {
    for (intptr_t first = start; first < stop; first += BLOCK) {
        intptr_t last = first + BLOCK < stop ? first + BLOCK : stop;
        for (intptr_t i = first + 2 * BLOCK; i < last + 2 * BLOCK && i < g.count; i++) {
            __builtin_prefetch(g.rows + g.slots[i] * g.stride, 0, 2);
            __builtin_prefetch(g.rows + (g.slots[i] + 1) * g.stride - 1, 0, 2);
        }
        for (const Column *column = g.columns; column < g.columns + g.width; column++) {
            const char *field = g.rows + column->offset;
            char *array = column->array;
            FOR_ROWS(column->nbytes, copy_bytes(array + i * n, field + g.slots[i] * g.stride, n))
        }
    }
}

/* Rows of a few lines, where the cost is memory's latency: an even stream of prefetches. */
static inline void gather_wide(Gather g, intptr_t start, intptr_t stop) {
    for (intptr_t i = start; i < stop; i++) {
        prefetch_row(g, i + BLOCK);
        const char *row = g.rows + g.slots[i] * g.stride;
        for (const Column *column = g.columns; column < g.columns + g.width; column++)
            copy_bytes(column->array + i * column->nbytes, row + column->offset, column->nbytes);
    }
}

/* Images, where the cost is memory's bandwidth: the next row is fetched as this one is copied. */
static inline void gather_long(Gather g, intptr_t start, intptr_t stop) {
    for (intptr_t i = start; i < stop; i++) {
        const char *row = g.rows + g.slots[i] * g.stride;
        const char *next = g.rows + g.slots[i + 1 < g.count ? i + 1 : i] * g.stride;
        for (const Column *column = g.columns; column < g.columns + g.width; column++) {
            char *to = column->array + i * column->nbytes;
            intptr_t at = column->offset, left = column->nbytes;
            for (; left > 64; at += 64, to += 64, left -= 64) {
                __builtin_prefetch(next + at, 0, 2);
                memcpy(to, row + at, 64);
            }
            copy_bytes(to, row + at, left);
        }
    }
}

/* Does the part [start, stop) of a gather. */
static inline void gather_rows(Gather g, intptr_t start, intptr_t stop) {
    if (g.stride > LONG_ROW) return gather_long(g, start, stop);
    int narrow = g.stride <= NARROW_ROW;
    for (intptr_t i = 0; start == 0 && i < (narrow ? 2 * BLOCK : BLOCK); i++) prefetch_row(g, i);
    narrow ? gather_narrow(g, start, stop) : gather_wide(g, start, stop);
}

/* Entries [start, start + count) of the columns' arrays, into consecutive rows. */
static inline void scatter_rows(char *rows, intptr_t stride, intptr_t start, intptr_t count,
                                const Column *columns, intptr_t width) {
    for (intptr_t first = 0; first < count; first += BLOCK) {
        intptr_t last = first + BLOCK < count ? first + BLOCK : count;
        for (const Column *column = columns; column < columns + width; column++) {
            char *field = rows + column->offset;
            const char *array = column->array + start * column->nbytes;
            FOR_ROWS(column->nbytes, copy_bytes(field + i * stride, array + i * n, n))
        }
    }
}

/* Entry `index` of the columns' arrays, into one row. */
static inline void write_row(char *row, intptr_t index, const Column *columns, intptr_t width) {
    for (const Column *column = columns; column < columns + width; column++)
        copy_bytes(row + column->offset, column->array + index * column->nbytes, column->nbytes);
}

#endif
