/* Adam (Kingma and Ba, 2015) at each SIMD level. */
#ifndef FASTRL_NN_ADAM_H
#define FASTRL_NN_ADAM_H

#include <stddef.h>

#include "team.h"

/* One step of Adam. The gradient is multiplied by `scale`. The weights are in `pieces`, which lie between
 * `bounds` that are multiples of MAX_FLOATS, and which two threads take by turns. */
typedef struct {
    float *weights, *gradient, *mean, *square;
    const ptrdiff_t* bounds;
    ptrdiff_t pieces;
    float scale, step_size, eps;
    double squares[2]; /* from `sum_squares`: of the gradient in the even pieces, and in the odd ones */
} AdamStep;

#define ADAM_BETA1 0.9
#define ADAM_BETA2 0.999

#define EACH_LEVEL "nn/adam_step.h"
#include "simd/each_level.h"

#define sum_squares(level, team, step) team_share(team, VARIANT(sum_squares, level), step)
#define adam_step(level, team, step) team_share(team, VARIANT(adam_step, level), step)

#endif
