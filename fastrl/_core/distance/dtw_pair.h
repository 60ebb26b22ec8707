/* DTW of one pair. Compiled once for each level: see simd/lanes.h.
 *
 * The cells of an anti-diagonal do not depend on each other, so the sweep takes them a vector at a time and keeps
 * only the last diagonal. It can stop after any diagonal and go on later. */
#ifndef FASTRL_DTW_PAIR_H
#define FASTRL_DTW_PAIR_H

#include <string.h>

#include "types.h"

typedef struct {
    const Rule* rule;
    const char *a, *b;
    ptrdiff_t n, m;
    Band band;
    /* By row i: the cell on the last diagonal, and the one above it, which is diagonal to the row's next cell. */
    double *cells, *above;
    double* costs;                 /* by row, for costs that are not computed in vectors */
    double *a_values, *b_values;   /* for those that are: one run for each value of a step, b's reversed */
    ptrdiff_t failed_i, failed_j;  /* where a user's cost failed */
} Sweep;

/* Vectors that straddle an end of the diagonal read this far outside the sequences, and drop what they read. */
enum { SWEEP_MARGIN = 2 * GROUP };

FASTRL_INLINE ptrdiff_t whole_groups(ptrdiff_t count) { return (count + GROUP - 1) / GROUP * GROUP; }

/* How many doubles of scratch a sweep needs. */
static inline ptrdiff_t sweep_scratch(const Rule* rule, ptrdiff_t n, ptrdiff_t m) {
    return 3 * whole_groups(n) + 2 * SWEEP_MARGIN + (rule->cost < COST_HAMMING ? (n + m) * rule->width : 0);
}

static inline void sweep_start(Sweep* sweep, const Rule* rule, const void* a, ptrdiff_t n, const void* b,
                               ptrdiff_t m, double* scratch) {
    const ptrdiff_t rows = whole_groups(n), width = rule->width;
    *sweep = (Sweep){rule, a, b, n, m, band_of(rule, n, m), scratch, scratch + rows, scratch + 2 * rows};
    for (ptrdiff_t i = 0; i < 2 * rows; i++) scratch[i] = INFINITY;
    sweep->above[0] = 0;
    if (rule->cost >= COST_HAMMING) {
        memset(sweep->costs, 0, rows * sizeof(double));
        return;
    }
    double* a_values = sweep->a_values = scratch + 2 * rows;
    double* b_values = sweep->b_values = a_values + n * width + SWEEP_MARGIN;
    memset(b_values - SWEEP_MARGIN, 0, SWEEP_MARGIN * sizeof(double));
    memset(b_values + m * width, 0, SWEEP_MARGIN * sizeof(double));
    for (ptrdiff_t k = 0; k < width; k++) {
        for (ptrdiff_t i = 0; i < n; i++) a_values[k * n + i] = ((const double*)a)[i * width + k];
        for (ptrdiff_t j = 0; j < m; j++) b_values[k * m + m - 1 - j] = ((const double*)b)[j * width + k];
    }
}

/* The rows in which a diagonal crosses the band. The shifts round down. */
FASTRL_INLINE ptrdiff_t first_row(const Sweep* sweep, ptrdiff_t diagonal) {
    return larger(larger(0, diagonal - sweep->m + 1), (diagonal - sweep->band.high + 1) >> 1);
}

FASTRL_INLINE ptrdiff_t last_row(const Sweep* sweep, ptrdiff_t diagonal) {
    return smaller(smaller(sweep->n - 1, diagonal), (diagonal - sweep->band.low) >> 1);
}

static const double LANE_NUMBERS[GROUP] = {0, 1, 2, 3, 4, 5, 6, 7};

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
            out[c] = AT_LEVEL(count_mismatches)(a + c * step, b + (count - 1 - c) * step, rule->width, rule->itemsize);
    return 1;
}

/* Moves rows i onwards to the next diagonal and returns them. `before` carries the old cells of the rows above. */
FASTRL_INLINE TARGET Reals AT_LEVEL(advance_rows)(const Sweep* sweep, const int cost, ptrdiff_t width,
                                                  ptrdiff_t diagonal, ptrdiff_t i, Reals* before) {
    Reals costs;
    if (cost >= COST_HAMMING) {
        costs = reals_load(sweep->costs + i);
    } else {
        const double *a = sweep->a_values + i, *b = sweep->b_values + (sweep->m - 1 - diagonal + i);
        Reals sum = AT_LEVEL(cost_term)(cost, reals_load(a), reals_load(b));
        for (ptrdiff_t k = 1; k < width; k++)
            sum += AT_LEVEL(cost_term)(cost, reals_load(a + k * sweep->n), reals_load(b + k * sweep->m));
        costs = AT_LEVEL(cost_of_sum)(cost, sum);
    }
    Reals left = reals_load(sweep->cells + i), up = reals_shift_in(*before, left);
    Reals cells = AT_LEVEL(dtw_cell)(costs, reals_load(sweep->above + i), left, up);
    reals_store(sweep->above + i, up);
    *before = left;
    return cells;
}

FASTRL_INLINE TARGET int AT_LEVEL(sweep_with)(Sweep* shared, const int cost, ptrdiff_t width, ptrdiff_t from,
                                              ptrdiff_t to) {
    const Sweep sweep = *shared; /* a copy that no store can alias */
    const Reals lanes = reals_load(LANE_NUMBERS);
    ptrdiff_t first = first_row(&sweep, from - 1);
    for (ptrdiff_t diagonal = from; diagonal < to; diagonal++) {
        /* Also visit the row that has just left the band, and the one that is about to enter it. */
        ptrdiff_t i = first & -LANES, last = last_row(&sweep, diagonal);
        const ptrdiff_t end = smaller(last + 1, sweep.n - 1) & -LANES;
        first = first_row(&sweep, diagonal);
        if (cost >= COST_HAMMING && !AT_LEVEL(fill_costs)(shared, diagonal, first, last)) return 0;
        const Reals low = reals_all(first), high = reals_all(last);
        Reals before = reals_all(INFINITY), cells;
        if (i < end) {
            cells = AT_LEVEL(advance_rows)(&sweep, cost, width, diagonal, i, &before);
            reals_store(sweep.cells + i, reals_keep(cells, low, reals_all(i) + lanes, high));
            for (i += LANES; i < end; i += LANES)
                reals_store(sweep.cells + i, AT_LEVEL(advance_rows)(&sweep, cost, width, diagonal, i, &before));
        }
        cells = AT_LEVEL(advance_rows)(&sweep, cost, width, diagonal, i, &before);
        reals_store(sweep.cells + i, reals_keep(cells, low, reals_all(i) + lanes, high));
    }
    return 1;
}

/* Sweeps diagonals [from, to). After the last, n + m - 2, the distance is cells[n - 1].
 * Returns 0 if a user's cost failed. */
static TARGET int AT_LEVEL(sweep_diagonals)(Sweep* sweep, ptrdiff_t from, ptrdiff_t to) {
    if (sweep->rule->cost >= COST_HAMMING) return AT_LEVEL(sweep_with)(sweep, COST_HAMMING, 0, from, to);
#define SWEEP(cost, width) AT_LEVEL(sweep_with)(sweep, cost, width, from, to)
    WITH_CONSTANT_COST(SWEEP, sweep->rule)
#undef SWEEP
    return 1;
}
