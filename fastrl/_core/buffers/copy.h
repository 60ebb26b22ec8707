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

enum {
    BLOCK = 16,         /* rows copied field by field, so that each loop has one size and stays in cache */
    PREFETCH_BYTES = 512 /* the hardware follows a longer row by itself */
};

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

FASTRL_INLINE void prefetch_row(const char *row, intptr_t stride) {
    intptr_t span = stride < PREFETCH_BYTES ? stride : PREFETCH_BYTES;
    for (intptr_t at = 0; at < span; at += 64) __builtin_prefetch(row + at);
    __builtin_prefetch(row + span - 1);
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

/* Rows `slots[0..count)` of the ring, into the columns' arrays. */
static inline void gather_rows(const char *rows, intptr_t stride, const int64_t *slots, intptr_t count,
                               const Column *columns, intptr_t width) {
    for (intptr_t i = 0; i < count && i < BLOCK; i++) prefetch_row(rows + slots[i] * stride, stride);
    for (intptr_t first = 0; first < count; first += BLOCK) {
        intptr_t last = first + BLOCK < count ? first + BLOCK : count;
        for (intptr_t i = last; i < count && i < last + BLOCK; i++)
            prefetch_row(rows + slots[i] * stride, stride);
        for (const Column *column = columns; column < columns + width; column++) {
            const char *field = rows + column->offset;
            char *array = column->array;
            FOR_ROWS(column->nbytes, copy_bytes(array + i * n, field + slots[i] * stride, n))
        }
    }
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
