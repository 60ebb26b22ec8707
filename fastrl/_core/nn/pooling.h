/* What a value network sees of the candidates. Their features are few, so one level serves all. */
#include <stddef.h>

#include "simd/quads.h"

/* The mean of each column of `x`, and then the maximum of each. `rows` is positive. */
static inline void mean_max_pool(const float* x, ptrdiff_t rows, ptrdiff_t columns, float* out) {
    for (ptrdiff_t j = 0; j < columns && columns < 4; j++) {
        float sum = 0, max = x[j];
        for (ptrdiff_t at = j; at < rows * columns; at += columns)
            sum += x[at], max = x[at] > max ? x[at] : max;
        out[j] = sum / rows, out[columns + j] = max;
    }
    for (ptrdiff_t next = 0; next < columns && columns >= 4; next += 4) {
        const ptrdiff_t j = next + 4 > columns ? columns - 4 : next; /* the last four may overlap others */
        Quad sum = {0}, max = *(const Quad*)(x + j);
        for (ptrdiff_t i = 0; i < rows; i++) {
            const Quad row = *(const Quad*)(x + i * columns + j);
            sum += row, max = quad_choose(row > max, row, max);
        }
        *(Quad*)(out + j) = sum / (float)rows, *(Quad*)(out + columns + j) = max;
    }
}
