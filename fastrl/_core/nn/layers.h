/* An MLP as the kernels see it. Apart from them, so that a module can hold one without compiling them. */
#ifndef FASTRL_NN_LAYERS_H
#define FASTRL_NN_LAYERS_H

#include <stddef.h>

typedef struct {
    ptrdiff_t inputs, outputs;
    const float *weight, *bias;
    float *weight_gradient, *bias_gradient;
} Layer;

/* Linear layers with an activation between them. `units` sums all widths, the input's included.
 * `by_input` is NULL, or what `transpose_weights` made of the weights as they are. `team` may be NULL. */
typedef struct {
    Layer* layers;
    ptrdiff_t depth, units, widest;
    int tanh;
    const float* by_input;
    struct Team* team;
} MLPView;

#endif
