/* An MLP as the kernels see it. Apart from them, so that a module can hold one without compiling them. */
#ifndef FASTRL_NN_LAYERS_H
#define FASTRL_NN_LAYERS_H

#include <stddef.h>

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
} MLPView;

#endif
