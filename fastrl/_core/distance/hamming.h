/* Hamming distances. Compiled once for each level: see simd/lanes.h.
 *
 * One pair is compared where it lies. For many pairs, symbols are numbered from zero and each bit of the number
 * goes to a plane of its own, so that 32 kinds take five operations for 64 positions of a vector of pairs. */
#ifndef FASTRL_HAMMING_H
#define FASTRL_HAMMING_H

#include <string.h>

#include "simd/byte_sets.h"
#include "types.h"

/* Counters as narrow as the symbols let the compiler use every lane; a run is too short to overflow them. */
#define ADD_MISMATCHES(type, run)                                                         \
    for (; count - done >= (run); done += (run)) {                                        \
        type found = 0;                                                                   \
        for (int k = 0; k < (run); k++) found += ((const type*)a)[done + k] != ((const type*)b)[done + k]; \
        total += found;                                                                   \
    }

#define COUNT_MISMATCHES(type) ADD_MISMATCHES(type, 128) ADD_MISMATCHES(type, 32) ADD_MISMATCHES(type, 1)

/* The next 64 bytes, of which only `count` may exist. The first one stands in for the missing. */
FASTRL_INLINE const uint8_t* next_64(const uint8_t* bytes, ptrdiff_t count, uint8_t spare[64]) {
    if (count >= 64) return bytes;
    memset(spare, bytes[0], 64);
    return memcpy(spare, bytes, count);
}

enum { COUNT_ROWS = 4, COUNT_COLUMNS = 3 };

#endif

FASTRL_INLINE TARGET int64_t AT_LEVEL(count_mismatches)(const void* a, const void* b, ptrdiff_t count,
                                                        ptrdiff_t itemsize) {
    int64_t total = 0;
    ptrdiff_t done = 0;
    switch (itemsize) {
        case 1: COUNT_MISMATCHES(uint8_t) break;
        case 2: COUNT_MISMATCHES(uint16_t) break;
        case 4: COUNT_MISMATCHES(uint32_t) break;
        default: COUNT_MISMATCHES(uint64_t)
    }
    return total;
}

static TARGET int64_t AT_LEVEL(hamming_pair)(const void* a, const void* b, ptrdiff_t count, ptrdiff_t itemsize) {
    return AT_LEVEL(count_mismatches)(a, b, count, itemsize);
}

/* Adds the values that occur in `bytes` to `seen`. */
static TARGET void AT_LEVEL(collect_bytes)(const uint8_t* bytes, ptrdiff_t count, ByteSet* seen) {
    uint8_t spare[64];
    for (ptrdiff_t at = 0; at < count; at += 64) {
        const uint8_t* run = next_64(bytes + at, count - at, spare);
        for (uint64_t unseen = ~AT_LEVEL(bytes_in_set)(run, seen); unseen; unseen &= unseen - 1)
            byte_set_add(seen, run[__builtin_ctzll(unseen)]);
    }
}

/* Writes `count` of the `planes` planes of one packed item. Plane p marks the bytes that are in sets[p]. */
static TARGET void AT_LEVEL(pack_planes)(const uint8_t* restrict bytes, ptrdiff_t steps, ptrdiff_t width,
                                         const ByteSet* restrict sets, ptrdiff_t count, ptrdiff_t planes,
                                         uint64_t* restrict out) {
    uint8_t spare[64];
    for (ptrdiff_t step = 0; step < steps; step++, bytes += width) {
        for (ptrdiff_t at = 0; at < width; at += 64, out += planes * GROUP) {
            const uint8_t* run = next_64(bytes + at, width - at, spare);
            uint64_t present = width - at < 64 ? ((uint64_t)1 << (width - at)) - 1 : ~(uint64_t)0;
            for (ptrdiff_t p = 0; p < count; p++) out[p * GROUP] = AT_LEVEL(bytes_in_set)(run, sets + p) & present;
        }
    }
}

/* Mismatches of COUNT_ROWS neighbouring items at `x` against `columns` vectors of items, `y_stride` apart.
 * `columns` is a constant at each call, so that the counts stay in registers. */
FASTRL_INLINE COUNTING_TARGET void AT_LEVEL(count_planes)(const uint64_t* x, const uint64_t* y, ptrdiff_t y_stride,
                                                          const int columns, ptrdiff_t values, ptrdiff_t planes,
                                                          Reals out[COUNT_COLUMNS][COUNT_ROWS]) {
    Words counts[COUNT_COLUMNS][COUNT_ROWS], differ[COUNT_COLUMNS][COUNT_ROWS];
    for (int c = 0; c < columns; c++)
        for (int r = 0; r < COUNT_ROWS; r++) counts[c][r] = words_all(0);
    for (const uint64_t* end = x + values * GROUP; x < end;) {
        for (int c = 0; c < columns; c++)
            for (int r = 0; r < COUNT_ROWS; r++) differ[c][r] = words_all(x[r]) ^ words_load(y + c * y_stride);
        x += GROUP, y += GROUP;
        for (ptrdiff_t p = 1; p < planes; p++, x += GROUP, y += GROUP)
            for (int c = 0; c < columns; c++)
                for (int r = 0; r < COUNT_ROWS; r++)
                    differ[c][r] = words_or_xor(differ[c][r], words_all(x[r]), words_load(y + c * y_stride));
        for (int c = 0; c < columns; c++)
            for (int r = 0; r < COUNT_ROWS; r++) counts[c][r] += words_count_bits(differ[c][r]);
    }
    for (int c = 0; c < columns; c++)
        for (int r = 0; r < COUNT_ROWS; r++) out[c][r] = words_to_reals(counts[c][r]);
}

FASTRL_INLINE COUNTING_TARGET void AT_LEVEL(add_counts)(const Packed* xs, const Packed* ys, Tile* tile,
                                                        ptrdiff_t row, ptrdiff_t column, const int groups,
                                                        ptrdiff_t first, ptrdiff_t values) {
    const uint64_t* x = (const uint64_t*)xs->data + packed_offset(xs, tile->x + row) + first * GROUP;
    const uint64_t* y = (const uint64_t*)ys->data + packed_offset(ys, tile->y + column) + first * GROUP;
    for (int lane = 0; lane < GROUP; lane += LANES) {
        Reals counts[COUNT_COLUMNS][COUNT_ROWS];
        AT_LEVEL(count_planes)(x, y + lane, ys->values * GROUP, groups, values, xs->planes, counts);
        for (int c = 0; c < groups; c++)
            for (int r = 0; r < COUNT_ROWS; r++) {
                double* sum = &tile->distances[row + r][column + c * GROUP + lane];
                reals_store(sum, reals_load(sum) + counts[c][r]);
            }
    }
}

static COUNTING_TARGET void AT_LEVEL(hamming_tile)(const Packed* xs, const Packed* ys, Tile* tile) {
    /* A stretch of the tile's ys stays in the first-level cache while every x passes by. */
    const ptrdiff_t stretch = larger(96 / xs->planes, 1) * xs->planes;
    memset(tile->distances, 0, sizeof tile->distances);
    for (ptrdiff_t first = 0; first < xs->values; first += stretch) {
        ptrdiff_t values = smaller(stretch, xs->values - first);
        for (ptrdiff_t row = 0; row < tile->rows; row += COUNT_ROWS) {
            ptrdiff_t column = tile->upper ? larger(tile->x + row - tile->y, 0) / GROUP * GROUP : 0;
            if (LANES == GROUP && tile->columns - column > (COUNT_COLUMNS - 1) * GROUP) { /* 32 registers */
                AT_LEVEL(add_counts)(xs, ys, tile, row, column, COUNT_COLUMNS, first, values);
                continue;
            }
            for (; column < tile->columns; column += GROUP)
                AT_LEVEL(add_counts)(xs, ys, tile, row, column, 1, first, values);
        }
    }
}
