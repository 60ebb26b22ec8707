/* An MLP's forward and backward passes at each SIMD level.
 *
 * Weights are laid out as in torch's Linear, (outputs, inputs). Activations are transposed, (units, batch),
 * so that a vector holds one unit of several samples. Forward and backward products then read one weight at a
 * time, and the weights need neither padding nor a transposed copy, whatever the widths. */
#ifndef FASTRL_NN_MLP_H
#define FASTRL_NN_MLP_H

#include <string.h>

#include "layers.h"
#include "team.h"

#define UNROLLED _Pragma("GCC unroll 6")
#define ROLLED _Pragma("GCC unroll 1")

enum {
    FEW_ROWS = 4,      /* up to this many are quicker one by one than transposed */
    SOME_ROWS = 12,    /* and up to this many on transposed weights */
    DEPTH_BLOCK = 256, /* terms of a product at a time, to keep its right-hand side in the cache */
    PANEL_ROWS = 48,   /* rows of a left-hand side that are copied together */
    FAR_APART = 256,   /* floats; a column with this stride would evict itself from the cache */
    SHARED_WORK = 1 << 19, /* a layer's multiplications in a pass, from which a second thread helps */
};

/* c[i][j] = start + the sum over t < depth of a[i][t] b[t][j], for i < rows and j < columns. `start` is
 * c[i][j] with `accumulate`, and otherwise bias[i], or 0. a[i][t] lies at i * a_stride + t * a_step.
 * `multiply` then applies ReLU with `rectify`, or its derivative at `gate`, which is laid out like c. */
typedef struct {
    const float *a, *b, *bias, *gate;
    float* c;
    ptrdiff_t rows, columns, depth, a_stride, a_step, b_stride, c_stride;
    int accumulate, rectify;
} Product;

static inline ptrdiff_t lesser(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* A stride for rows of this length: an odd number of cache lines, which spreads a column over the cache. */
static inline ptrdiff_t stride_for(ptrdiff_t length) { return ((length + 15) / 16 | 1) * 16; }

/* What a thread has to itself: one layer's activations transposed back, then a panel of weights. */
static inline ptrdiff_t private_floats(const MLPView* mlp, ptrdiff_t batch) {
    const ptrdiff_t panel = mlp->widest >= FAR_APART ? PANEL_ROWS * stride_for(DEPTH_BLOCK) : 0;
    return batch * stride_for(mlp->widest) + panel;
}

/* The floats that a pass needs: each layer's activations, two gradients of such, and the above. */
static inline ptrdiff_t scratch_floats(const MLPView* mlp, ptrdiff_t batch) {
    return (mlp->units + 2 * mlp->widest) * stride_for(batch) + 2 * private_floats(mlp, batch);
}

/* For each layer but the last: its bias, and then a row of weights for each input. Padding stays 0. */
static inline ptrdiff_t by_input_floats(const MLPView* mlp) {
    ptrdiff_t count = 0;
    for (const Layer* layer = mlp->layers; layer < mlp->layers + mlp->depth - 1; layer++)
        count += (1 + layer->inputs) * ((layer->outputs + 15) & -16);
    return count;
}

/* One layer's share of a pass, which threads split by the layer's outputs. `x` and `y` are its input and
 * output. `delta` is the gradient of `y`, and `later_delta` that of the next layer's, if there is one. */
typedef struct {
    const MLPView* mlp;
    const Layer* layer;
    ptrdiff_t batch;
    float *x, *y, *delta, *later_delta, *own;
    int accumulate, frozen; /* the weights of a frozen layer get no gradient */
} LayerJob;

static inline ptrdiff_t first_unit(const Layer* layer, int part, int parts) {
    return part == parts ? layer->outputs : layer->outputs * part / parts & -4;
}

static inline void run_layer(Task task, LayerJob* job) {
    const MLPView* mlp = job->mlp;
    const ptrdiff_t units = job->layer->outputs;
    const int pays = units >= 32 && units * mlp->widest * job->batch >= SHARED_WORK;
    team_share(pays ? mlp->team : NULL, task, job);
}

#define EACH_LEVEL "nn/passes.h"
#include "simd/each_level.h"

#define mlp_forward(level, ...) VARIANT(forward, level)(__VA_ARGS__)
#define mlp_transpose_weights(level, ...) VARIANT(transpose_weights, level)(__VA_ARGS__)
#define mlp_backward(level, ...) VARIANT(backward, level)(__VA_ARGS__)
#define mlp_input_gradient(level, ...) VARIANT(input_gradient, level)(__VA_ARGS__)

#endif
