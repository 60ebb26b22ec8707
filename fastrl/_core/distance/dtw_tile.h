/* DTW of many pairs, row by row, with another pair in each lane. Compiled once for each level: see simd/lanes.h. */
#ifndef FASTRL_DTW_TILE_H
#define FASTRL_DTW_TILE_H

#include "types.h"

/* How many xs share a sweep. Their chains of minima and sums overlap, and they share the loads of the ys. */
enum { REAL_XS = 2, SYMBOL_XS = COUNT_ROWS, MOST_XS = COUNT_ROWS };

/* How many doubles of scratch a tile needs when no y has more than m steps. */
static inline ptrdiff_t tile_scratch(ptrdiff_t m) { return (m + 1) * MOST_XS * GROUP; }

/* The bands of the pairs in a sweep, which differ where the lengths do. */
typedef struct {
    double low[MOST_XS][GROUP], high[MOST_XS][GROUP];
    Band any, every; /* their union and their intersection */
} Bands;

static inline void find_bands(Bands* bands, const Rule* rule, const int64_t* ns, int xs, const int64_t* ms, int ys) {
    bands->any = bands->every = band_of(rule, ns[0], ms[0]);
    if (ns[0] == ns[xs - 1] && ms[0] == ms[ys - 1]) return;
    for (int r = 0; r < xs; r++)
        for (int lane = 0; lane < ys; lane++) {
            Band band = band_of(rule, ns[r], ms[lane]);
            bands->low[r][lane] = band.low, bands->high[r][lane] = band.high;
            bands->any = (Band){smaller(bands->any.low, band.low), larger(bands->any.high, band.high)};
            bands->every = (Band){larger(bands->every.low, band.low), smaller(bands->every.high, band.high)};
        }
}

#endif

/* The kernel below is compiled twice, because only the one for symbols may count bits. */
#define FOR_COST(name) AT_LEVEL(name##_reals)
#define COST_TARGET TARGET
#define XS REAL_XS
#define Value double
FASTRL_INLINE TARGET void AT_LEVEL(step_costs_reals)(const int cost, const double* x, const double* y,
                                                     ptrdiff_t values, ptrdiff_t planes, Reals out[XS]) {
    for (int r = 0; r < XS; r++) out[r] = AT_LEVEL(cost_term)(cost, reals_all(x[r]), reals_load(y));
    for (ptrdiff_t k = GROUP; k < values * GROUP; k += GROUP)
        for (int r = 0; r < XS; r++) out[r] += AT_LEVEL(cost_term)(cost, reals_all(x[k + r]), reals_load(y + k));
    for (int r = 0; r < XS; r++) out[r] = AT_LEVEL(cost_of_sum)(cost, out[r]);
}
#include "dtw_rows.h"

#define FOR_COST(name) AT_LEVEL(name##_symbols)
#define COST_TARGET COUNTING_TARGET
#define XS SYMBOL_XS
#define Value uint64_t
FASTRL_INLINE COUNTING_TARGET void AT_LEVEL(step_costs_symbols)(const int cost, const uint64_t* x, const uint64_t* y,
                                                                ptrdiff_t values, ptrdiff_t planes, Reals out[XS]) {
    Reals counts[COUNT_COLUMNS][COUNT_ROWS];
    AT_LEVEL(count_planes)(x, y, 0, 1, values, planes, counts);
    for (int r = 0; r < XS; r++) out[r] = counts[0][r];
}
#include "dtw_rows.h"

static TARGET void AT_LEVEL(dtw_tile_reals)(const Rule* rule, const Packed* xs, const Packed* ys, Tile* tile,
                                            double* scratch) {
#define SWEEP(cost, width) AT_LEVEL(sweep_tile_reals)(rule, cost, width, xs, ys, tile, scratch)
    WITH_CONSTANT_COST(SWEEP, rule)
#undef SWEEP
}

static COUNTING_TARGET void AT_LEVEL(dtw_tile_symbols)(const Rule* rule, const Packed* xs, const Packed* ys,
                                                       Tile* tile, double* scratch) {
    AT_LEVEL(sweep_tile_symbols)(rule, COST_HAMMING, xs->values, xs, ys, tile, scratch);
}
