/* Adam (Kingma and Ba, 2015) at each SIMD level. */
#ifndef FASTRL_NN_ADAM_H
#define FASTRL_NN_ADAM_H

#include <stddef.h>

/* One step of Adam on `size` weights, a multiple of MAX_FLOATS. The gradient is multiplied by `scale`. */
typedef struct {
    float *weights, *gradient, *mean, *square;
    ptrdiff_t size;
    float scale, step_size, eps;
} AdamStep;

#define ADAM_BETA1 0.9
#define ADAM_BETA2 0.999

#define EACH_LEVEL "nn/adam_step.h"
#include "simd/each_level.h"

#define sum_of_squares(level, ...) VARIANT(sum_of_squares, level)(__VA_ARGS__)
#define adam_step(level, ...) VARIANT(adam_step, level)(__VA_ARGS__)

#endif
