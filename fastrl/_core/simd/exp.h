/* The exponential, in a form that the compiler vectorises and that gives the same bits at every level.
 *
 * exp(0) is 1, and a NaN stays one. A result that would be nearly subnormal is 0. */
#ifndef FASTRL_EXP_H
#define FASTRL_EXP_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "simd/powers.h"

/* With x = n ln 2 + t, this is 2^(n - 1) times the series of 2 e^t, within two roundings. */
FASTRL_INLINE float exp_float(float x) {
    x = x > 89 ? 89 : x;
    const float shifted = x * (float)(1 / LN2) + (0x1.8p23f + 126), n = shifted - (0x1.8p23f + 126);
    const float t = x - n * 0x1.62e4p-1f - n * (float)(LN2 - 0x1.62e4p-1), t2 = t * t;
    const float even = 1 + t2 * (1.f / 12 + t2 * (1.f / 360));
    const float odd = 1.f / 3 + t2 * (1.f / 60 + t2 * (1.f / 2520));
    uint32_t bits;
    float scale;
    memcpy(&bits, &shifted, 4), bits <<= 23, memcpy(&scale, &bits, 4);
    return x < -86 ? 0 : (2 + (t + t + t2 * (even + t * odd))) * scale;
}

/* The relative error is that of rounding x. Beyond e^664, the result is infinite. */
FASTRL_INLINE double exp_double(double x) {
    const double result = binary_exp(x * (1 / LN2));
    return x < -707 ? 0 : x > 664 ? INFINITY : result;
}

#endif
