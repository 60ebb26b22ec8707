/* Moving rows between row-major storage and the caller's arrays, one for each column. */
#ifndef FASTRL_COPY_H
#define FASTRL_COPY_H

#include <stdint.h>
#include <string.h>

#include "simd/cpu.h"

/* Where a field lies in a row. */
typedef struct {
    intptr_t offset, nbytes;
} Column;

enum { BLOCK = 16, SOON = 6, STREAMS = 4, PAGES = 256 }; /* rows */
enum { NARROW_ROW = 64, LONG_ROW = 2048, HUGE_STORAGE = 1 << 30 }; /* bytes */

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

/* Row `slots[i]` goes to entry i of each column's array, for i in [0, count). */
typedef struct {
    const char *rows;
    intptr_t stride;
    const int64_t *slots;
    intptr_t count;
    const Column *columns;
    char *const *arrays;
    intptr_t width;
} Gather;

/* Into the second-level cache, which can wait for more lines at once than the first. */
FASTRL_INLINE void prefetch_bytes(const char *start, intptr_t n) {
    for (intptr_t at = 0; at < n - 1; at += 64) __builtin_prefetch(start + at, 0, 2);
    __builtin_prefetch(start + n - 1, 0, 2);
}

FASTRL_INLINE void prefetch_row(Gather g, intptr_t i, intptr_t nbytes) {
    if (i < g.count) prefetch_bytes(g.rows + g.slots[i] * g.stride, nbytes);
}

/* Rows of up to a cache line, where the cost is the loops: a block at a time, field by field. */
static inline void gather_narrow(Gather g) {
    for (intptr_t i = 0; i < 2 * BLOCK; i++) prefetch_row(g, i, g.stride);
    for (intptr_t first = 0; first < g.count; first += BLOCK) {
        intptr_t last = first + BLOCK < g.count ? first + BLOCK : g.count;
        for (intptr_t i = first + 2 * BLOCK; i < last + 2 * BLOCK && i < g.count; i++) {
            __builtin_prefetch(g.rows + g.slots[i] * g.stride, 0, 2);
            __builtin_prefetch(g.rows + (g.slots[i] + 1) * g.stride - 1, 0, 2);
        }
        for (intptr_t c = 0; c < g.width; c++) {
            const char *field = g.rows + g.columns[c].offset;
            char *array = g.arrays[c];
            FOR_ROWS(g.columns[c].nbytes, copy_bytes(array + i * n, field + g.slots[i] * g.stride, n))
        }
    }
}

FASTRL_INLINE void read_row(Gather g, intptr_t i) {
    const char *row = g.rows + g.slots[i] * g.stride;
    for (intptr_t c = 0; c < g.width; c++)
        copy_bytes(g.arrays[c] + i * g.columns[c].nbytes, row + g.columns[c].offset, g.columns[c].nbytes);
}

/* Rows of a few lines, where the cost is memory's latency. A row's first line is prefetched early, which looks
 * up its page, and the rest once that is done, so that they do not fill the queue of misses by waiting. */
static inline void gather_wide(Gather g) {
    for (intptr_t i = 0; i < BLOCK; i++) prefetch_row(g, i, 1);
    for (intptr_t i = 0; i < SOON; i++) prefetch_row(g, i, g.stride);
    for (intptr_t i = 0; i < g.count; i++) {
        prefetch_row(g, i + BLOCK, 1);
        prefetch_row(g, i + SOON, g.stride);
        read_row(g, i);
    }
}

/* The same rows in so much memory that its page tables miss the cache too. Lookups overlap best in a pass of
 * their own, by loads, which unlike prefetches are never dropped. */
static inline void gather_huge(Gather g) {
    for (intptr_t first = 0; first < g.count; first += PAGES) {
        intptr_t last = first + PAGES < g.count ? first + PAGES : g.count;
        for (intptr_t i = first; i < last; i++) (void)((const volatile char *)g.rows)[g.slots[i] * g.stride];
        for (intptr_t i = first; i < last; i++) prefetch_row(g, i + 2 * SOON, g.stride), read_row(g, i);
    }
}

/* Images, where the cost is memory's bandwidth: the next row is fetched as this one is copied. */
static inline void gather_long(Gather g) {
    for (intptr_t i = 0; i < g.count; i++) {
        const char *row = g.rows + g.slots[i] * g.stride;
        const char *next = g.rows + g.slots[i + 1 < g.count ? i + 1 : i] * g.stride;
        for (intptr_t c = 0; c < g.width; c++) {
            intptr_t at = g.columns[c].offset, left = g.columns[c].nbytes;
            char *to = g.arrays[c] + i * left;
            for (; left > 64; at += 64, to += 64, left -= 64) {
                __builtin_prefetch(next + at, 0, 2);
                memcpy(to, row + at, 64);
            }
            copy_bytes(to, row + at, left);
        }
    }
}

static inline void gather_rows(const char *rows, intptr_t stride, intptr_t filled, const int64_t *slots,
                               intptr_t count, const Column *columns, char *const *arrays, intptr_t width) {
    const Gather g = {rows, stride, slots, count, columns, arrays, width};
    if (g.stride > LONG_ROW) gather_long(g);
    else if (g.stride <= NARROW_ROW) gather_narrow(g);
    else if (g.stride * filled > HUGE_STORAGE) gather_huge(g);
    else gather_wide(g);
}

/* One long field of `count` frames of each of two stacks: `rows` points at it in frame 0.
 *
 * The two stacks of a transition share most of their frames. Moving along several frames of both at once
 * reads each of those once, and keeps enough streams open to fill memory's bandwidth. */
static inline void gather_stacks(const char *rows, intptr_t stride, intptr_t nbytes, const int64_t *first,
                                 const int64_t *second, intptr_t count, char *to_first, char *to_second) {
    for (intptr_t start = 0; start < count; start += STREAMS) {
        const intptr_t stop = start + STREAMS < count ? start + STREAMS : count;
        const intptr_t ahead = stop + STREAMS <= count ? STREAMS : count - stop;
        for (intptr_t done = 0; done < nbytes; done += 64) {
            const intptr_t at = done + 64 <= nbytes ? done : nbytes - 64;
            for (intptr_t i = start; i < stop; i++) {
                __builtin_prefetch(rows + first[i + ahead] * stride + at, 0, 2);
                memcpy(to_first + i * nbytes + at, rows + first[i] * stride + at, 64);
                memcpy(to_second + i * nbytes + at, rows + second[i] * stride + at, 64);
            }
            __builtin_prefetch(rows + second[stop - 1 + ahead] * stride + at, 0, 2);
        }
    }
}

/* Entries [start, start + count) of the columns' arrays, into consecutive rows. */
static inline void scatter_rows(char *rows, intptr_t stride, intptr_t start, intptr_t count,
                                const Column *columns, char *const *arrays, intptr_t width) {
    for (intptr_t first = 0; first < count; first += BLOCK) {
        intptr_t last = first + BLOCK < count ? first + BLOCK : count;
        for (intptr_t c = 0; c < width; c++) {
            char *field = rows + columns[c].offset;
            const char *array = arrays[c] + start * columns[c].nbytes;
            FOR_ROWS(columns[c].nbytes, copy_bytes(field + i * stride, array + i * n, n))
        }
    }
}

/* Entry `index` of the columns' arrays, into one row. */
FASTRL_INLINE void pack_row(char *row, intptr_t index, const Column *columns, char *const *arrays,
                            intptr_t width) {
    for (intptr_t c = 0; c < width; c++)
        copy_bytes(row + columns[c].offset, arrays[c] + index * columns[c].nbytes, columns[c].nbytes);
}

#endif
