/* The sweep of dtw_tile.h, which includes this file once for real values and once for symbols. */

/* Moves one column down a row: `cells` holds it for each x, and `diagonal` and `left` move on. */
FASTRL_INLINE COST_TARGET void FOR_COST(next_column)(const int cost, const Reals costs[XS], double* cells,
                                                     Reals diagonal[XS], Reals left[XS]) {
    for (int r = 0; r < XS; r++) {
        Reals up = reals_load(cells + r * LANES);
        left[r] = AT_LEVEL(dtw_cell)(cost, costs[r], AT_LEVEL(cheaper)(cost, diagonal[r], up), left[r]);
        reals_store(cells + r * LANES, left[r]);
        diagonal[r] = up;
    }
}

/* XS items from `x` on, against a vector of items from `y` on. `row` holds one row of cells for each x. */
FASTRL_INLINE COST_TARGET void FOR_COST(sweep_rows)(const Rule* rule, const int cost, ptrdiff_t values,
                                                    const Packed* xs, ptrdiff_t x, const Packed* ys,
                                                    ptrdiff_t y, double* restrict row, double* restrict out) {
    const int64_t *ns = xs->lengths + x, *ms = ys->lengths + y;
    const ptrdiff_t n = ns[XS - 1], m = ms[LANES - 1], planes = xs->planes;
    const Value* restrict x_steps = (const Value*)xs->data + packed_offset(xs, x);
    const Value* restrict y_steps = (const Value*)ys->data + packed_offset(ys, y);
    Bands bands = {0};
    find_bands(&bands, rule, ns, XS, ms, LANES);
    const Band any = bands.any, every = bands.every;
    for (ptrdiff_t k = 0; k < (m + 1) * XS; k++) reals_store(row + k * LANES, reals_all(INFINITY));
    row += XS * LANES; /* column -1 exists */

    for (ptrdiff_t i = 0, finished = 0; i < n; i++, x_steps += values * GROUP) {
        const ptrdiff_t first = larger(i + any.low, 0), last = smaller(i + any.high, m - 1);
        Reals diagonal[XS], left[XS], costs[XS];
        for (int r = 0; r < XS; r++) {
            diagonal[r] = i ? reals_load(row + ((first - 1) * XS + r) * LANES) : reals_all(0);
            left[r] = reals_all(INFINITY);
        }
        Value copy[2 * GROUP]; /* a small step stays in registers, once no store can alias it */
        const Value* x_step = x_steps;
        if (__builtin_constant_p(values) && values <= 2) {
            for (int k = 0; k < values; k++)
                for (int r = 0; r < XS; r++) copy[k * GROUP + r] = x_steps[k * GROUP + r];
            x_step = copy;
        }
        const Value* y_step = y_steps + first * values * GROUP;
        double *cells = row + first * XS * LANES, *const end = row + (last + 1) * XS * LANES;
        double* const common_start = row + larger(i + every.low, 0) * XS * LANES;
        double* const common_end = row + larger(smaller(i + every.high + 1, m), 0) * XS * LANES;
        while (cells < end) {
            if (cells >= common_start)
                for (; cells < common_end; cells += XS * LANES, y_step += values * GROUP) {
                    FOR_COST(step_costs)(cost, x_step, y_step, values, planes, costs);
                    FOR_COST(next_column)(cost, costs, cells, diagonal, left);
                }
            if (cells == end) break;
            /* This column lies outside the band of some pair. */
            const Reals offset = reals_all((cells - row) / (XS * LANES) - i);
            FOR_COST(step_costs)(cost, x_step, y_step, values, planes, costs);
            for (int r = 0; r < XS; r++)
                costs[r] = reals_keep(costs[r], reals_load(bands.low[r]), offset, reals_load(bands.high[r]));
            FOR_COST(next_column)(cost, costs, cells, diagonal, left);
            cells += XS * LANES, y_step += values * GROUP;
        }
        for (; finished < XS && ns[finished] == i + 1; finished++)
            for (int lane = 0; lane < LANES; lane++)
                out[finished * TILE_COLUMNS + lane] = row[((ms[lane] - 1) * XS + finished) * LANES + lane];
    }
}

FASTRL_INLINE COST_TARGET void FOR_COST(sweep_tile)(const Rule* rule, const int cost, ptrdiff_t values,
                                                    const Packed* xs, const Packed* ys, Tile* tile,
                                                    double* scratch) {
    for (ptrdiff_t column = 0; column < tile->columns; column += LANES)
        for (ptrdiff_t row = 0; row < wanted_rows(tile, column + LANES); row += XS) {
            double* out = (double*)tile->distances + row * TILE_COLUMNS + column;
            FOR_COST(sweep_rows)(rule, cost, values, xs, tile->x + row, ys, tile->y + column, scratch, out);
        }
}

#undef FOR_COST
#undef COST_TARGET
#undef XS
#undef Value
