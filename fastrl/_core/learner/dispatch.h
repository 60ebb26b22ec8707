/* The learner's kernels at each SIMD level, and the choice among them. */
#ifndef FASTRL_LEARNER_DISPATCH_H
#define FASTRL_LEARNER_DISPATCH_H

#include <string.h>

#include "types.h"

#define UNROLLED _Pragma("GCC unroll 6")
#define ROLLED _Pragma("GCC unroll 1")

typedef struct {
    void (*forward)(const Stack*, const float*, ptrdiff_t, float*, float*, int);
    void (*backward)(const Stack*, const float*, ptrdiff_t, float*, int);
    double (*sum_of_squares)(const float*, ptrdiff_t);
    void (*adam_step)(const AdamStep*);
} Kernels;

#define LANES_LEVEL LANES_SCALAR
#include "one_level.h"
#if defined(FASTRL_X86)
#define LANES_LEVEL LANES_AVX2
#include "one_level.h"
#define LANES_LEVEL LANES_AVX512
#include "one_level.h"
#elif defined(FASTRL_ARM)
#define LANES_LEVEL LANES_NEON
#include "one_level.h"
#endif

#include "summary.h"

static inline const Kernels* kernels_at(int level) {
    static const Kernels* const levels[] =
        FASTRL_BY_LEVEL(&kernels_scalar, &kernels_neon, &kernels_avx2, &kernels_avx512);
    return levels[level];
}

#endif
