/* Every kernel of the learner, at the level that LANES_LEVEL names. */
#include "simd/floats.h"
#include "types.h"

#include "products.h"
#include "passes.h"
#include "adam.h"

static const Kernels AT_LEVEL(kernels) = {AT_LEVEL(forward), AT_LEVEL(backward), AT_LEVEL(sum_of_squares),
                                          AT_LEVEL(adam_step)};

#undef LANES_LEVEL
