/* What the learner's kernels work on.
 *
 * Weights lie as in torch's Linear, (outputs, inputs). A batch is turned on its side, (units, rows), so that
 * a vector holds one unit of several rows. Forward and backward products then read one weight at a time, and
 * the weights need neither padding nor a transposed copy, whatever the widths. */
#ifndef FASTRL_LEARNER_TYPES_H
#define FASTRL_LEARNER_TYPES_H

#include <stddef.h>

enum {
    FEW_ROWS = 4,      /* up to this many are quicker one by one than on their side */
    DEPTH_BLOCK = 256, /* terms of a product at a time, to keep its right-hand side in the cache */
    PANEL_ROWS = 48,   /* rows of a left-hand side that are copied together */
    FAR_APART = 256,   /* floats; a column with this stride would evict itself from the cache */
};

typedef struct {
    ptrdiff_t inputs, outputs;
    const float *weight, *bias;
    float *weight_gradient, *bias_gradient;
} Layer;

/* Linear layers with an activation between them. `units` sums all widths, the input's included. */
typedef struct {
    Layer* layers;
    ptrdiff_t depth, units, widest;
    int tanh;
} Stack;

/* c[i][j] = start + the sum over t < depth of a[i][t] b[t][j], for i < rows and j < columns. `start` is
 * c[i][j] with `adds`, and otherwise bias[i], or 0. a[i][t] lies at i * a_stride + t * a_step. */
typedef struct {
    const float *a, *b, *bias;
    float* c;
    ptrdiff_t rows, columns, depth, a_stride, a_step, b_stride, c_stride;
    int adds;
} Product;

/* One step of Adam on `size` weights, a multiple of MOST_FLOATS. The gradient is multiplied by `scale`. */
typedef struct {
    float *weights, *gradient, *mean, *square;
    ptrdiff_t size;
    float scale, step, eps;
} AdamStep;

#define ADAM_BETA1 0.9
#define ADAM_BETA2 0.999

static inline ptrdiff_t lesser(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* A stride for rows of this length: an odd number of cache lines, which spreads a column over the cache. */
static inline ptrdiff_t stride_for(ptrdiff_t length) { return ((length + 15) / 16 | 1) * 16; }

/* How many floats a pass over `rows` rows needs: each layer's output, two gradients of such, one output
 * turned upright, and a panel of weights. */
static inline ptrdiff_t scratch_floats(const Stack* stack, ptrdiff_t rows) {
    const ptrdiff_t panel = stack->widest >= FAR_APART ? PANEL_ROWS * stride_for(DEPTH_BLOCK) : 0;
    return (stack->units + 2 * stack->widest) * stride_for(rows) + rows * stride_for(stack->widest) + panel;
}

#endif
