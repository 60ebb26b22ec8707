/* The sweep of dtw_tile.h, which includes this file once for real values and once for symbols. */

/* XS items from `x` on, against a vector of items from `y` on. `row` holds one row of cells for each x. */
FASTRL_INLINE COST_TARGET void FOR_COST(sweep_rows)(const Rule* rule, const int cost, ptrdiff_t values,
                                                    const Packed* xs, ptrdiff_t x, const Packed* ys, ptrdiff_t y,
                                                    double* restrict row, double* restrict out) {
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
        for (ptrdiff_t j = first; j <= last; j++) {
            FOR_COST(step_costs)(cost, x_steps, y_steps + j * values * GROUP, values, planes, costs);
            if (__builtin_expect((size_t)(j - i - every.low) > (size_t)(every.high - every.low), 0))
                for (int r = 0; r < XS; r++)
                    costs[r] = reals_keep(costs[r], reals_load(bands.low[r]), reals_all(j - i),
                                          reals_load(bands.high[r]));
            for (int r = 0; r < XS; r++) {
                double* cell = row + (j * XS + r) * LANES;
                Reals up = reals_load(cell);
                left[r] = AT_LEVEL(dtw_cell)(costs[r], diagonal[r], up, left[r]);
                reals_store(cell, left[r]);
                diagonal[r] = up;
            }
        }
        for (; finished < XS && ns[finished] == i + 1; finished++)
            for (int lane = 0; lane < LANES; lane++)
                out[finished * TILE_COLUMNS + lane] = row[((ms[lane] - 1) * XS + finished) * LANES + lane];
    }
}

FASTRL_INLINE COST_TARGET void FOR_COST(sweep_tile)(const Rule* rule, const int cost, ptrdiff_t values,
                                                    const Packed* xs, const Packed* ys, Tile* tile, double* scratch) {
    for (ptrdiff_t column = 0; column < tile->columns; column += LANES)
        for (ptrdiff_t row = 0; row < tile->rows; row += XS) {
            const ptrdiff_t x = tile->x + row, y = tile->y + column;
            if (tile->upper && x >= y + LANES - 1) break;
            double* out = (double*)tile->distances + row * TILE_COLUMNS + column;
            FOR_COST(sweep_rows)(rule, cost, values, xs, x, ys, y, scratch, out);
        }
}

#undef FOR_COST
#undef COST_TARGET
#undef XS
#undef Value
