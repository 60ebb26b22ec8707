/* float64 to float32, which is what most observations need on their way into a buffer. */
#ifndef FASTRL_NARROW_H
#define FASTRL_NARROW_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "cpu.h"

/* Each rounds `n` values and returns whether all the results are finite. The last vector may overlap the one
 * before it. There is no AVX-512 variant: for one short conversion, it would lower the clock of older CPUs. */
static inline int narrow_scalar(float *to, const double *from, intptr_t n) {
    int finite = 1;
    for (intptr_t i = 0; i < n; i++) finite &= fabsf(to[i] = (float)from[i]) <= FLT_MAX;
    return finite;
}

#if defined(FASTRL_X86)
#include <immintrin.h>

FASTRL_TARGET_AVX2 static int narrow_avx2(float *to, const double *from, intptr_t n) {
    if (n < 4) return narrow_scalar(to, from, n);
    __m256i largest = _mm256_setzero_si256(), magnitude = _mm256_set1_epi32(INT32_MAX);
#define EIGHT(a, b)                                                                                            \
    {                                                                                                          \
        __m128 x = _mm256_cvtpd_ps(_mm256_loadu_pd(from + a)), y = _mm256_cvtpd_ps(_mm256_loadu_pd(from + b)); \
        __m256 both = _mm256_set_m128(y, x);                                                                   \
        if (b == a + 4) _mm256_storeu_ps(to + a, both);                                                        \
        else _mm_storeu_ps(to + a, x), _mm_storeu_ps(to + b, y);                                               \
        largest = _mm256_max_epi32(largest, _mm256_and_si256(_mm256_castps_si256(both), magnitude));           \
    }
    for (intptr_t i = 0; i < n - 8; i += 8) EIGHT(i, i + 4)
    const intptr_t last_eight = n < 8 ? 0 : n - 8;
    EIGHT(last_eight, n - 4)
#undef EIGHT
    return !_mm256_movemask_epi8(_mm256_cmpgt_epi32(largest, _mm256_set1_epi32(0x7f7fffff)));
}
#endif

static inline int narrow(int level, float *to, const double *from, intptr_t n) {
    static int (*const variants[])(float *, const double *, intptr_t) =
        FASTRL_BY_LEVEL(narrow_scalar, narrow_scalar, narrow_avx2, narrow_avx2);
    return variants[level](to, from, n);
}

#endif
