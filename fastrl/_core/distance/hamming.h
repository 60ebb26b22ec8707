/* Hamming distances. Compiled once for each level: see simd/lanes.h.
 *
 * One pair is compared where it lies. For many pairs, symbols are numbered from zero and each bit of the
 * number goes to a plane of its own, so that 32 kinds take five operations for 64 positions of a vector of
 * pairs. */
#ifndef FASTRL_HAMMING_H
#define FASTRL_HAMMING_H

#include <string.h>

#include "simd/byte_sets.h"
#include "types.h"

/* Counters as narrow as the symbols let the compiler use every lane; a run is too short to overflow them. */
#define ADD_MISMATCHES(type, run)                                                                          \
    for (; count - done >= (run); done += (run)) {                                                         \
        type found = 0;                                                                                    \
        for (int k = 0; k < (run); k++) found += ((const type*)a)[done + k] != ((const type*)b)[done + k]; \
        total += found;                                                                                    \
    }

#define COUNT_MISMATCHES(type) ADD_MISMATCHES(type, 128) ADD_MISMATCHES(type, 32) ADD_MISMATCHES(type, 1)

/* How many xs are counted at once: as many as leave room in the registers. */
#define COUNT_ROWS (LANES == GROUP ? 8 : 4)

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

static TARGET int64_t AT_LEVEL(hamming_pair)(const void* a, const void* b, ptrdiff_t count,
                                             ptrdiff_t itemsize) {
    return AT_LEVEL(count_mismatches)(a, b, count, itemsize);
}

/* Adds the values that occur in `bytes` to `seen`. */
static TARGET void AT_LEVEL(collect_bytes)(const uint8_t* bytes, ptrdiff_t count, ByteSet* seen) {
    for (ptrdiff_t at = 0; at < count; at += 64) {
        while (count - at > 64 && !~AT_LEVEL(bytes_in_set)(bytes + at, seen)) at += 64;
        for (ptrdiff_t k = at; k < at + 64 && k < count; k++) byte_set_add(seen, bytes[k]);
    }
}

/* Writes `count` of the `planes` planes of one packed item. Plane p marks the bytes that are in sets[p]. */
static TARGET void AT_LEVEL(pack_planes)(const uint8_t* restrict bytes, ptrdiff_t steps, ptrdiff_t width,
                                         const ByteSet* restrict sets, ptrdiff_t count, ptrdiff_t planes,
                                         uint64_t* restrict out) {
    uint8_t padded[64] = {0}; /* alike in every item, the padding adds no mismatch */
    for (ptrdiff_t step = 0; step < steps; step++, bytes += width) {
        ptrdiff_t at = 0;
        for (; at + 64 <= width; at += 64, out += planes * GROUP) {
            uint8_t run[64]; /* a copy stays in registers for all the planes */
            memcpy(run, bytes + at, 64);
            for (ptrdiff_t p = 0; p < count; p++) out[p * GROUP] = AT_LEVEL(bytes_in_set)(run, sets + p);
        }
        if (at == width) continue;
        memcpy(padded, bytes + at, width - at);
        for (ptrdiff_t p = 0; p < count; p++) out[p * GROUP] = AT_LEVEL(bytes_in_set)(padded, sets + p);
        out += planes * GROUP;
    }
}

/* Mismatches of COUNT_ROWS neighbouring items at `x` against a vector of items at `y`. */
FASTRL_INLINE COUNTING_TARGET void AT_LEVEL(count_planes)(const uint64_t* x, const uint64_t* y,
                                                          ptrdiff_t values, ptrdiff_t planes,
                                                          Reals out[COUNT_ROWS]) {
    Words counts[COUNT_ROWS], differ[COUNT_ROWS];
    for (int r = 0; r < COUNT_ROWS; r++) counts[r] = words_all(0);
    for (const uint64_t* end = x + values * GROUP; x < end;) {
        for (int r = 0; r < COUNT_ROWS; r++) differ[r] = words_load(y) ^ words_all(x[r]);
        x += GROUP, y += GROUP;
        for (ptrdiff_t p = 1; p < planes; p++, x += GROUP, y += GROUP)
            for (int r = 0; r < COUNT_ROWS; r++)
                differ[r] = words_or_xor(differ[r], words_load(y), words_all(x[r]));
        for (int r = 0; r < COUNT_ROWS; r++) counts[r] += words_count_bits(differ[r]);
    }
    for (int r = 0; r < COUNT_ROWS; r++) out[r] = words_to_reals(counts[r]);
}

/* Where an instruction counts bits. Elsewhere hamming_adders.h is faster. */
#if LANES_LEVEL == LANES_NEON || LANES_LEVEL == LANES_AVX512
static COUNTING_TARGET void AT_LEVEL(hamming_tile)(const Packed* xs, const Packed* ys, Tile* tile) {
    for (ptrdiff_t column = 0; column < tile->columns; column += LANES)
        for (ptrdiff_t row = 0; row < wanted_rows(tile, column + LANES); row += COUNT_ROWS) {
            Reals counts[COUNT_ROWS];
            AT_LEVEL(count_planes)((const uint64_t*)xs->data + packed_offset(xs, tile->x + row),
                                   (const uint64_t*)ys->data + packed_offset(ys, tile->y + column),
                                   xs->values, xs->planes, counts);
            for (int r = 0; r < COUNT_ROWS; r++) reals_store(&tile->distances[row + r][column], counts[r]);
        }
}
#endif
