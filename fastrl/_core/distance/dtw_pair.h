/* DTW of one pair. Compiled once for each level: see simd/lanes.h.
 *
 * The cells of an anti-diagonal do not depend on each other, so the sweep takes them a vector at a time and
 * keeps only the last two diagonals. It can stop after any diagonal and go on later. */
#ifndef FASTRL_DTW_PAIR_H
#define FASTRL_DTW_PAIR_H

#include <string.h>

#include "types.h"

typedef struct {
    const Rule* rule;
    const char *a, *b;
    ptrdiff_t n, m, a_stride;
    Band band;
    double *cells, *older;        /* by row: the last two diagonals; the next replaces the older */
    double* costs;                /* by row, for costs that are not computed in vectors */
    double *a_values, *b_values;  /* for those that are: one run for each value of a step, b's reversed */
    ptrdiff_t failed_i, failed_j; /* where a user's cost failed */
} Sweep;

/* Vectors that straddle an end of the diagonal read up to this far outside the sequences. */
enum { SWEEP_MARGIN = 2 * GROUP };

FASTRL_INLINE ptrdiff_t whole_groups(ptrdiff_t count) { return (count + GROUP - 1) / GROUP * GROUP; }

/* Runs of a's values start on cache lines, unless they are so short that the gaps would outweigh them. */
FASTRL_INLINE ptrdiff_t run_stride(ptrdiff_t n) { return n < GROUP ? n : whole_groups(n); }

/* How many doubles of scratch a sweep needs. */
static inline ptrdiff_t sweep_scratch(const Rule* rule, ptrdiff_t n, ptrdiff_t m) {
    return 3 * whole_groups(n) + 2 * SWEEP_MARGIN +
           (rule->cost < COST_HAMMING ? (run_stride(n) + m) * rule->width : 0);
}

/* Value k of step i goes to runs[k * stride + i * direction], by blocks of steps that stay in the cache. */
FASTRL_INLINE void spread_steps(const double* steps, ptrdiff_t count, ptrdiff_t width, double* runs,
                                ptrdiff_t stride, const int direction) {
    for (ptrdiff_t first = 0; first < count; first += 128)
        for (ptrdiff_t k = 0, last = smaller(first + 128, count); k < width; k++)
            for (ptrdiff_t i = first; i < last; i++) runs[k * stride + i * direction] = steps[i * width + k];
}

static inline void sweep_start(Sweep* sweep, const Rule* rule, const void* a, ptrdiff_t n, const void* b,
                               ptrdiff_t m, double* scratch) {
    const ptrdiff_t rows = whole_groups(n), width = rule->width, a_stride = run_stride(n);
    *sweep =
        (Sweep){rule, a, b, n, m, a_stride, band_of(rule, n, m), scratch, scratch + rows, scratch + 2 * rows};
    for (ptrdiff_t i = 0; i < 2 * rows; i++) scratch[i] = INFINITY;
    if (rule->cost >= COST_HAMMING) {
        memset(sweep->costs, 0, rows * sizeof(double));
        return;
    }
    double* a_values = sweep->a_values = scratch + 2 * rows;
    double* b_values = sweep->b_values = a_values + a_stride * width + SWEEP_MARGIN;
    memset(b_values - SWEEP_MARGIN, 0, SWEEP_MARGIN * sizeof(double));
    memset(b_values + m * width, 0, SWEEP_MARGIN * sizeof(double));
    for (ptrdiff_t k = 0; k < width; k++)
        for (ptrdiff_t i = n; i < a_stride; i++) a_values[k * a_stride + i] = 0;
    spread_steps(a, n, width, a_values, a_stride, 1);
    spread_steps(b, m, width, b_values + m - 1, m, -1);
}

/* The rows in which a diagonal crosses the band. The shifts round down. */
FASTRL_INLINE ptrdiff_t first_row(const Sweep* sweep, ptrdiff_t diagonal) {
    return larger(larger(0, diagonal - sweep->m + 1), (diagonal - sweep->band.high + 1) >> 1);
}

FASTRL_INLINE ptrdiff_t last_row(const Sweep* sweep, ptrdiff_t diagonal) {
    return smaller(smaller(sweep->n - 1, diagonal), (diagonal - sweep->band.low) >> 1);
}

/* Added to the costs of a vector of rows, a slice of this shuts out those outside the band. */
#define EIGHT(x) x, x, x, x, x, x, x, x
static const double GATE[3 * GROUP] = {EIGHT(INFINITY), EIGHT(0), EIGHT(INFINITY)};

#endif

/* Fills in the Hamming or user's costs of rows first to last. Returns whether that worked. */
static TARGET int AT_LEVEL(fill_costs)(Sweep* sweep, ptrdiff_t diagonal, ptrdiff_t first, ptrdiff_t last) {
    const Rule* rule = sweep->rule;
    const ptrdiff_t step = rule->width * rule->itemsize, count = last - first + 1;
    if (count <= 0) return 1;
    const char *a = sweep->a + first * step, *b = sweep->b + (diagonal - last) * step;
    double* out = sweep->costs + first;
    if (rule->cost == COST_USER) {
        ptrdiff_t done = rule->user_cost(a, b, rule->width, count, out);
        sweep->failed_i = first + done, sweep->failed_j = diagonal - first - done;
        return done == count;
    }
    if (step == 1) /* text */
        for (ptrdiff_t c = 0; c < count; c++) out[c] = a[c] != b[count - 1 - c];
    else
        for (ptrdiff_t c = 0; c < count; c++)
            out[c] = AT_LEVEL(count_mismatches)(a + c * step, b + (count - 1 - c) * step, rule->width,
                                                rule->itemsize);
    return 1;
}

/* The costs of a vector of rows from i on. `b` is placed so that b[i] is the step that row i meets. */
FASTRL_INLINE TARGET Reals AT_LEVEL(row_costs)(const Sweep* sweep, const int cost, ptrdiff_t width,
                                               const double* b, ptrdiff_t i, const int aside) {
    if (cost >= COST_HAMMING) return reals_load(sweep->costs + i);
    const double* a = sweep->a_values;
    Reals sum = AT_LEVEL(cost_term)(cost, reals_load(a + i), reals_load(b + i));
    for (ptrdiff_t k = 1; k < width; k++)
        sum += AT_LEVEL(cost_term)(cost, reals_load(a + k * sweep->a_stride + i),
                                   reals_load(b + k * sweep->m + i));
    return AT_LEVEL(cost_of_sum)(cost, sum, aside);
}

/* Writes those rows of the next diagonal, and returns what each offers to the row below it.
 * `before` is what the previous vector returned. */
FASTRL_INLINE TARGET Reals AT_LEVEL(next_diagonal)(const Sweep* sweep, const int cost, Reals costs,
                                                   ptrdiff_t i, Reals before) {
    Reals left = reals_load(sweep->cells + i),
          offered = AT_LEVEL(cheaper)(cost, left, reals_load(sweep->older + i));
    reals_store(sweep->older + i, AT_LEVEL(dtw_cell)(cost, costs, reals_shift_in(before, offered), left));
    return offered;
}

FASTRL_INLINE TARGET int AT_LEVEL(sweep_with)(Sweep* shared, const int cost, ptrdiff_t width, ptrdiff_t from,
                                              ptrdiff_t to) {
    Sweep sweep = *shared; /* a copy that no store can alias */
    Reals corner = reals_all(from ? INFINITY : 0);
    for (ptrdiff_t diagonal = from; diagonal < to; diagonal++, corner = reals_all(INFINITY)) {
        const ptrdiff_t first = first_row(&sweep, diagonal), last = last_row(&sweep, diagonal),
                        end = last & -LANES;
        ptrdiff_t i = larger(first - 1, 0) & -LANES; /* the first row needs what the one above it offers */
        if (cost >= COST_HAMMING && !AT_LEVEL(fill_costs)(shared, diagonal, first, last)) return 0;
        const double* b = cost < COST_HAMMING ? sweep.b_values + (sweep.m - 1 - diagonal) : NULL;
        Reals before = corner, gate = reals_load(GATE + GROUP - (first - i));
#define COSTS(aside) AT_LEVEL(row_costs)(&sweep, cost, width, b, i, aside)
#define ADVANCE(costs) (before = AT_LEVEL(next_diagonal)(&sweep, cost, costs, i, before), i += LANES)
        if (i < end) {
            ADVANCE(COSTS(0) + gate);
            gate = reals_all(0);
            while (i < end) {
                ADVANCE(COSTS(1));
                if (cost == COST_EUCLIDEAN && i < end) ADVANCE(COSTS(0));
            }
        }
        gate += reals_load(GATE + 2 * GROUP - (last + 1 - i));
        ADVANCE(COSTS(0) + gate);
#undef COSTS
#undef ADVANCE
        double* newest = sweep.older;
        sweep.older = sweep.cells, sweep.cells = newest;
    }
    shared->cells = sweep.cells, shared->older = sweep.older;
    return 1;
}

/* Sweeps diagonals [from, to). After the last, n + m - 2, the distance is cells[n - 1].
 * Returns 0 if a user's cost failed. */
static TARGET int AT_LEVEL(sweep_diagonals)(Sweep* sweep, ptrdiff_t from, ptrdiff_t to) {
    if (sweep->rule->cost >= COST_HAMMING) return AT_LEVEL(sweep_with)(sweep, COST_USER, 0, from, to);
#define SWEEP(cost, width) AT_LEVEL(sweep_with)(sweep, cost, width, from, to)
    WITH_CONSTANT_COST(SWEEP, sweep->rule)
#undef SWEEP
    return 1;
}
