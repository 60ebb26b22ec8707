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

TARGET static void AT_LEVEL(sum_squares)(void* job, int part, int parts) {
    AdamStep* adam = job;
    for (const ptrdiff_t* bounds = adam->bounds; part < adam->pieces; part += parts)
        adam->squares[part % 2] +=
            AT_LEVEL(sum_of_squares)(adam->gradient + bounds[part], bounds[part + 1] - bounds[part]);
}

/* mean / (sqrt(square) + eps). A Newton step on each estimate is quicker than the divider. */
TARGET FASTRL_INLINE Floats AT_LEVEL(adam_ratio)(Floats mean, Floats square, float eps) {
#ifdef floats_rough_inverse
    square = floats_max(floats_all(1.2e-38f), square);
    const Floats inverse_root = floats_rough_inverse_root(square), root = square * inverse_root;
    const Floats correction = floats_fma(-0.5f * root, inverse_root, floats_all(1.5f));
    const Floats below = floats_fma(root, correction, floats_all(eps));
    const Floats inverse = floats_rough_inverse(below);
    return mean * inverse * floats_fma(-below, inverse, floats_all(2.0f));
#else
    return mean / (floats_sqrt(square) + eps);
#endif
}

TARGET static void AT_LEVEL(adam_step)(void* job, int part, int parts) {
    const AdamStep adam = *(AdamStep*)job;
    const Floats new1 = floats_all((float)(1 - ADAM_BETA1)), new2 = floats_all((float)(1 - ADAM_BETA2));
    for (; part < adam.pieces; part += parts)
        for (ptrdiff_t i = adam.bounds[part], end = adam.bounds[part + 1]; i < end; i += FLOATS) {
            const Floats gradient = adam.scale * floats_at(adam.gradient + i);
            Floats mean = floats_at(adam.mean + i), square = floats_at(adam.square + i);
            mean = floats_fma(new1, gradient - mean, mean);
            square = floats_fma(new2, floats_fma(gradient, gradient, -square), square);
            floats_at(adam.mean + i) = mean, floats_at(adam.square + i) = square;
            floats_at(adam.weights + i) -= adam.step_size * AT_LEVEL(adam_ratio)(mean, square, adam.eps);
        }
}
