/* The definition of DTW: what a cell costs, and how it follows from its neighbours.
 *
 * Compiled once for each level. Both sweeps, dtw_pair.h and dtw_tile.h, build every cell from these, so they
 * agree to the last bit. */

/* Where the sums of a cost keep the adders busy, minima go to other units. */
FASTRL_INLINE TARGET Reals AT_LEVEL(cheaper)(const int cost, Reals a, Reals b) {
    if (cost == COST_SQEUCLIDEAN || cost == COST_MANHATTAN) return reals_min_aside(a, b);
    return reals_min(a, b);
}

/* `above` is the cheaper of the cell's two neighbours in the row above. */
FASTRL_INLINE TARGET Reals AT_LEVEL(dtw_cell)(const int cost, Reals here, Reals above, Reals left) {
    return here + AT_LEVEL(cheaper)(cost, above, left);
}

/* A step's cost is `cost_of_sum` of the sum, in order, of `cost_term` over its values. */
FASTRL_INLINE TARGET Reals AT_LEVEL(cost_term)(const int cost, Reals a, Reals b) {
    Reals difference = a - b;
    if (cost == COST_MANHATTAN) return reals_abs(difference);
    return difference * difference;
}

/* Callers alternate `aside`, so that two roots are under way at once. */
FASTRL_INLINE TARGET Reals AT_LEVEL(cost_of_sum)(const int cost, Reals sum, const int aside) {
    if (cost != COST_EUCLIDEAN) return sum;
    if (aside) return reals_sqrt_aside(sum);
    return reals_sqrt(sum);
}

#ifndef WITH_CONSTANT_COST
/* Runs CALL(cost, width) with constants for the cost and for the common widths, whose loops then unroll.
 * For one value the Euclidean cost is the absolute difference, which needs no root and cannot overflow. */
#define WITH_CONSTANT_WIDTH(CALL, cost, width)                   \
    if ((width) == 1)                                            \
        CALL(cost == COST_EUCLIDEAN ? COST_MANHATTAN : cost, 1); \
    else if ((width) == 2)                                       \
        CALL(cost, 2);                                           \
    else                                                         \
        CALL(cost, width)

#define WITH_CONSTANT_COST(CALL, rule)                                                            \
    switch ((rule)->cost) {                                                                       \
        case COST_EUCLIDEAN: WITH_CONSTANT_WIDTH(CALL, COST_EUCLIDEAN, (rule)->width); break;     \
        case COST_SQEUCLIDEAN: WITH_CONSTANT_WIDTH(CALL, COST_SQEUCLIDEAN, (rule)->width); break; \
        default: WITH_CONSTANT_WIDTH(CALL, COST_MANHATTAN, (rule)->width);                        \
    }
#endif
