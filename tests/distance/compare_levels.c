/* Runs every distance kernel at each level that this CPU has, and compares the bits with the scalar level's.
 * It needs no Python, so it also runs under an emulator. Prints the levels that it checked. */
#include <stdio.h>
#include <stdlib.h>

#include "distance/dispatch.h"

enum { ITEMS = 16, LONGEST = 21, WIDEST = 600, MOST_RESULTS = 1 << 20 };

static double reals[ITEMS][LONGEST * WIDEST], scratch[4 * LONGEST * WIDEST];
static uint8_t bytes[ITEMS][LONGEST * WIDEST];
static double packed_reals[ITEMS * LONGEST * WIDEST];
static uint64_t packed_planes[ITEMS * LONGEST * WIDEST];
static double results[2][MOST_RESULTS], *next;

static void keep_tile(const Tile* tile) {
    for (int x = 0; x < ITEMS; x++)
        for (int y = 0; y < ITEMS; y++) *next++ = tile->distances[x][y];
}

static void measure(Kernels kernels, const Rule* rule) {
    const ptrdiff_t width = rule->width, symbols = rule->cost == COST_HAMMING;
    int64_t lengths[ITEMS], starts[] = {0, LONGEST};
    for (int item = 0; item < ITEMS; item++) lengths[item] = 1 + item * (LONGEST - 1) / (ITEMS - 1);

    for (int x = 0; x < ITEMS; x += 5)
        for (int y = 0; y < ITEMS; y++) {
            Sweep sweep;
            sweep_start(&sweep, rule, symbols ? (void*)bytes[x] : reals[x], lengths[x],
                        symbols ? (void*)bytes[y] : reals[y], lengths[y], scratch);
            kernels.sweep_diagonals(&sweep, 0, lengths[x] + lengths[y] - 1);
            *next++ = sweep.cells[lengths[x] - 1];
            *next++ = kernels.hamming_pair(bytes[x], bytes[y], width, 1 << y % 4);
        }

    Tile tile = {.rows = ITEMS, .columns = ITEMS};
    if (!symbols) {
        Packed packed = {packed_reals, starts, lengths, width, 0};
        for (int item = 0; item < ITEMS; item++)
            for (int k = 0; k < lengths[item] * width; k++)
                packed_reals[packed_offset(&packed, item) + k * GROUP] = reals[item][k];
        kernels.dtw_tile_reals(rule, &packed, &packed, &tile, scratch);
        keep_tile(&tile);
        return;
    }
    ByteSet seen = {0}, sets[8] = {0};
    kernels.collect_bytes(bytes[0], width, &seen);
    for (int value = 0; value < 256; value++) {
        *next++ = byte_set_has(&seen, value);
        for (int plane = 0; plane < 8; plane++)
            if (value >> plane & 1) byte_set_add(&sets[plane], value);
    }
    Packed packed = {packed_planes, starts, lengths, (width + 63) / 64 * 8, 8};
    for (int item = 0; item < ITEMS; item++)
        kernels.pack_planes(bytes[item], lengths[item], width, sets, 8, 8,
                            packed_planes + packed_offset(&packed, item));
    kernels.dtw_tile_symbols(rule, &packed, &packed, &tile, scratch);
    keep_tile(&tile);
    kernels.hamming_tile(&packed, &packed, &tile);
    keep_tile(&tile);
}

static void measure_all(int level, double* out) {
    const ptrdiff_t widths[] = {1, 2, 3, 9, 35}, symbol_widths[] = {1, 2, 3, 64, WIDEST};
    const ptrdiff_t windows[] = {0, 3, LONGEST};
    next = out;
    for (int cost = 0; cost <= COST_HAMMING; cost++)
        for (int k = 0; k < 30; k++) {
            const int symbols = cost == COST_HAMMING;
            const ptrdiff_t width = (symbols ? symbol_widths : widths)[k % 5];
            Rule rule = {cost, k % 2, windows[k % 3], width, symbols ? 1 : 8, NULL};
            measure(kernels_at(level), &rule);
        }
}

int main(void) {
    const char* names[FASTRL_LEVELS] = {"scalar", "neon", "avx2", "avx512"};
    for (int item = 0; item < ITEMS; item++)
        for (int k = 0; k < LONGEST * WIDEST; k++) {
            reals[item][k] = rand() / 1e9;
            bytes[item][k] = rand() % 2 ? rand() : 0;
        }
    measure_all(FASTRL_SCALAR, results[0]);
    for (int level = 0; level < FASTRL_LEVELS; level++) {
        if (!fastrl_cpu_supports(level)) continue;
        measure_all(level, results[1]);
        int same = memcmp(results[0], results[1], sizeof results[0]) == 0;
        printf("%s %s\n", names[level], same ? "agrees" : "differs");
    }
}
