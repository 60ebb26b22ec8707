/* Gathering windows of consecutive steps from rows that are linked, each to its environment's next. */
#ifndef FASTRL_WINDOWS_H
#define FASTRL_WINDOWS_H

#include "buffers/copy.h"

/* `next` points at slot 0's link: a uint32 that says how many slots later the next step lies, or 0 for none.
 * Window w goes to entries [w * length, (w + 1) * length) of each column's array, of `valid` and of `keys`. */
typedef struct {
    const char *rows, *next;
    intptr_t stride, capacity, length, width;
    const Column *columns;
    char *const *arrays;
    char *valid;
    int64_t *keys;
} Windows;

/* The address need not be a valid one. */
FASTRL_INLINE void prefetch_at(const char *start, uintptr_t offset) {
    __builtin_prefetch((const char *)((uintptr_t)start + offset), 0, 2);
}

/* `n` bytes in pieces of `size`, the last of which may overlap. Memory is fetched `ahead` of them. */
FASTRL_INLINE void copy_pieces(char *to, const char *from, intptr_t n, intptr_t size, intptr_t whole,
                               uintptr_t ahead) {
    for (intptr_t i = 0; i < whole; i++) {
        if (size >= 16 && i * size % 64 == 0) prefetch_at(from, ahead + i * size);
        if (size == 64) prefetch_at(to, LONG_ROW / 2 + i * size);
        memcpy(to + i * size, from + i * size, size);
    }
    memcpy(to + n - size, from + n - size, size);
}

/* One field of `count` rows. Each loop knows its number of pieces, since the cost is in the instructions. */
static inline void copy_field(char *to, const char *const *rows, intptr_t count, Column column, uintptr_t ahead) {
    const intptr_t n = column.nbytes;
#define EACH(size, whole)                                                                                  \
    for (intptr_t i = 0; i < count; i++) copy_pieces(to + i * n, rows[i] + column.offset, n, size, whole, ahead); \
    return
    switch (n) {
    case 0: return;
    case 1: EACH(1, 0);
    case 2 ... 3: EACH(2, 1);
    case 4: EACH(4, 0);
    case 5 ... 7: EACH(4, 1);
    case 8: EACH(8, 0);
    case 9 ... 15: EACH(8, 1);
    case 16 ... 32: EACH(16, 1);
    case 33 ... 48: EACH(16, 2);
    case 49 ... 64: EACH(16, 3);
    case 65 ... 80: EACH(16, 4);
    case 81 ... 96: EACH(16, 5);
    default: EACH(64, (n - 1) / 64);
    }
#undef EACH
}

/* One window, from the step at `slot`, whose key is `key`, and zeros after the last step that it leads to.
 *
 * Following links would wait for memory at every step. But environments mostly step in turn, and then the links
 * are all the same. On that guess, the window that starts at `following` is fetched while this one is copied. */
static inline void gather_window(Windows w, intptr_t at, intptr_t slot, int64_t key, intptr_t following) {
    const intptr_t end = at + w.length, link = w.next - w.rows;
    const char *row = w.rows + slot * w.stride, *const limit = w.rows + w.capacity * w.stride, *rows[BLOCK];
    const uintptr_t ahead = w.stride > LONG_ROW ? LONG_ROW : (following - slot) * w.stride;
    while (at < end && row) {
        const intptr_t most = end - at < BLOCK ? end - at : BLOCK;
        intptr_t count = 0;
        while (count < most && row) {
            const intptr_t distance = *(const uint32_t *)(row + link);
            const intptr_t step = distance < w.capacity ? distance * w.stride : 0;
            intptr_t left = limit - row;
            do { /* a step that is known in advance need not wait for the link */
                prefetch_at(row, ahead + link);
                w.keys[at + count] = key, key += distance;
                rows[count++] = row;
                if ((left -= step) <= 0 || !step) {
                    row = step ? w.rows - left : NULL;
                    break;
                }
                row += step;
            } while (count < most && *(const uint32_t *)(row + link) == distance);
        }
        for (intptr_t c = 0; c < w.width; c++)
            copy_field(w.arrays[c] + at * w.columns[c].nbytes, rows, count, w.columns[c], ahead);
        at += count;
    }
    memset(w.valid + end - w.length, 1, w.length - (end - at));
    if (at == end) return;
    memset(w.valid + at, 0, end - at);
    memset(w.keys + at, -1, 8 * (end - at));
    for (intptr_t c = 0; c < w.width; c++)
        memset(w.arrays[c] + at * w.columns[c].nbytes, 0, (end - at) * w.columns[c].nbytes);
}

/* Windows [start, stop), from the steps in `slots`, whose keys are already the first of each in `keys`. */
static inline void gather_windows(Windows w, const int64_t *slots, intptr_t start, intptr_t stop) {
    for (intptr_t i = start; i < stop && i < start + BLOCK; i++) __builtin_prefetch(w.next + slots[i] * w.stride);
    for (intptr_t i = start; i < stop; i++) {
        if (i + BLOCK < stop) __builtin_prefetch(w.next + slots[i + BLOCK] * w.stride);
        gather_window(w, i * w.length, slots[i], w.keys[i * w.length], slots[i + 1 < stop ? i + 1 : i]);
    }
}

#endif
