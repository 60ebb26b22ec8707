/* An MLP's forward and backward passes at each SIMD level.
 *
 * Weights are laid out as in torch's Linear, (outputs, inputs). Activations are transposed, (units, batch),
 * so that a vector holds one unit of several samples. Forward and backward products then read one weight at a
 * time, and the weights need neither padding nor a transposed copy, whatever the widths. */
#ifndef FASTRL_NN_MLP_H
#define FASTRL_NN_MLP_H

#include <string.h>

#include "layers.h"

#define UNROLLED _Pragma("GCC unroll 6")
#define ROLLED _Pragma("GCC unroll 1")

enum {
    FEW_ROWS = 4,      /* up to this many are quicker one by one than transposed */
    DEPTH_BLOCK = 256, /* terms of a product at a time, to keep its right-hand side in the cache */
    PANEL_ROWS = 48,   /* rows of a left-hand side that are copied together */
    FAR_APART = 256,   /* floats; a column with this stride would evict itself from the cache */
};

/* c[i][j] = start + the sum over t < depth of a[i][t] b[t][j], for i < rows and j < columns. `start` is
 * c[i][j] with `accumulate`, and otherwise bias[i], or 0. a[i][t] lies at i * a_stride + t * a_step. */
typedef struct {
    const float *a, *b, *bias;
    float* c;
    ptrdiff_t rows, columns, depth, a_stride, a_step, b_stride, c_stride;
    int accumulate;
} Product;

static inline ptrdiff_t lesser(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* A stride for rows of this length: an odd number of cache lines, which spreads a column over the cache. */
static inline ptrdiff_t stride_for(ptrdiff_t length) { return ((length + 15) / 16 | 1) * 16; }

/* How many floats a pass over a batch needs: each layer's activations, two gradients of such, one layer's
 * activations transposed back, and a panel of weights. */
static inline ptrdiff_t scratch_floats(const MLPView* mlp, ptrdiff_t batch) {
    const ptrdiff_t panel = mlp->widest >= FAR_APART ? PANEL_ROWS * stride_for(DEPTH_BLOCK) : 0;
    return (mlp->units + 2 * mlp->widest) * stride_for(batch) + batch * stride_for(mlp->widest) + panel;
}

#define EACH_LEVEL "nn/passes.h"
#include "simd/each_level.h"

#define mlp_forward(level, ...) VARIANT(forward, level)(__VA_ARGS__)
#define mlp_backward(level, ...) VARIANT(backward, level)(__VA_ARGS__)

#endif
