/* Adam at one level. */
#include "simd/floats.h"

/* `size` is a multiple of MAX_FLOATS. Short sums in float32 are added up in float64. */
TARGET static double AT_LEVEL(sum_of_squares)(const float* x, ptrdiff_t size) {
    double total = 0;
    for (ptrdiff_t i = 0; i < size;) {
        Floats sum = floats_all(0.0f);
        for (const ptrdiff_t end = size - i < 16 * FLOATS ? size : i + 16 * FLOATS; i < end; i += FLOATS)
            sum = floats_fma(floats_at(x + i), floats_at(x + i), sum);
        total += quad_sum(floats_fold(sum));
    }
    return total;
}

TARGET static void AT_LEVEL(adam_step)(const AdamStep* given) {
    const AdamStep adam = *given;
    const Floats new1 = floats_all((float)(1 - ADAM_BETA1)), new2 = floats_all((float)(1 - ADAM_BETA2));
    for (ptrdiff_t i = 0; i < adam.size; i += FLOATS) {
        const Floats gradient = adam.scale * floats_at(adam.gradient + i);
        Floats mean = floats_at(adam.mean + i), square = floats_at(adam.square + i);
        mean = floats_fma(new1, gradient - mean, mean);
        square = floats_fma(new2, floats_fma(gradient, gradient, -square), square);
        floats_at(adam.mean + i) = mean, floats_at(adam.square + i) = square;
        floats_at(adam.weights + i) -= adam.step_size * (mean / (floats_sqrt(square) + adam.eps));
    }
}
