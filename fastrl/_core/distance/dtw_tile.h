/* DTW of many pairs, row by row, with another pair in each lane. Compiled once for each level. */
#ifndef FASTRL_DTW_TILE_H
#define FASTRL_DTW_TILE_H

#include "types.h"

/* How many doubles of scratch a tile needs when no y has more than m steps. */
static inline ptrdiff_t tile_scratch(ptrdiff_t m) { return (m + 1) * GROUP * GROUP; }

/* The bands of the pairs in a sweep, which differ where the lengths do. */
typedef struct {
    double low[GROUP][GROUP], high[GROUP][GROUP];
    Band any, every; /* their union and their intersection */
} Bands;

static inline void find_bands(Bands* bands, const Rule* rule, const int64_t* ns, int xs, const int64_t* ms,
                              int ys) {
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

/* The kernel below is compiled twice, because only the one for symbols may count bits.
 * XS items share a sweep: their chains of minima and sums overlap, and they share the loads of the ys. */
#define FOR_COST(name) AT_LEVEL(name##_reals)
#define COST_TARGET TARGET
#define XS 2
#define Value double
FASTRL_INLINE TARGET void AT_LEVEL(step_costs_reals)(const int cost, const double* x, const double* y,
                                                     ptrdiff_t values, ptrdiff_t planes, Reals out[XS]) {
    for (int r = 0; r < XS; r++) out[r] = AT_LEVEL(cost_term)(cost, reals_all(x[r]), reals_load(y));
    for (ptrdiff_t k = GROUP; k < values * GROUP; k += GROUP)
        for (int r = 0; r < XS; r++)
            out[r] += AT_LEVEL(cost_term)(cost, reals_all(x[k + r]), reals_load(y + k));
    for (int r = 0; r < XS; r++) out[r] = AT_LEVEL(cost_of_sum)(cost, out[r], r & 1);
}
#include "dtw_rows.h"

#define FOR_COST(name) AT_LEVEL(name##_symbols)
#define COST_TARGET COUNTING_TARGET
#define XS COUNT_ROWS
#define Value uint64_t
FASTRL_INLINE COUNTING_TARGET void AT_LEVEL(step_costs_symbols)(const int cost, const uint64_t* x,
                                                                const uint64_t* y, ptrdiff_t values,
                                                                ptrdiff_t planes, Reals out[XS]) {
    AT_LEVEL(count_planes)(x, y, values, planes, out);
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
