/* float64 to float32, which is what most observations need on their way into a buffer. */
#ifndef FASTRL_NARROW_H
#define FASTRL_NARROW_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "cpu.h"

/* Each rounds `n` values and returns whether all the results are finite. The last vector may overlap the one
 * before it. */
static inline int narrow_scalar(float *to, const double *from, intptr_t n) {
    int finite = 1;
    for (intptr_t i = 0; i < n; i++) finite &= fabsf(to[i] = (float)from[i]) <= FLT_MAX;
    return finite;
}

#if defined(FASTRL_X86)
#include <immintrin.h>

FASTRL_TARGET_AVX2 static int narrow_avx2(float *to, const double *from, intptr_t n) {
    if (n < 4) return narrow_scalar(to, from, n);
    __m128i largest = _mm_setzero_si128(), magnitude = _mm_set1_epi32(INT32_MAX);
#define FOUR(at)                                                \
    {                                                           \
        __m128 x = _mm256_cvtpd_ps(_mm256_loadu_pd(from + at)); \
        _mm_storeu_ps(to + at, x);                              \
        largest = _mm_max_epi32(largest, _mm_and_si128(_mm_castps_si128(x), magnitude)); \
    }
    for (intptr_t i = 0; i < n - 4; i += 4) FOUR(i)
    FOUR(n - 4)
#undef FOUR
    return !_mm_movemask_epi8(_mm_cmpgt_epi32(largest, _mm_set1_epi32(0x7f7fffff)));
}

FASTRL_TARGET_AVX512 static int narrow_avx512(float *to, const double *from, intptr_t n) {
    if (n < 32) return narrow_avx2(to, from, n);
    __m256i largest = _mm256_setzero_si256(), magnitude = _mm256_set1_epi32(INT32_MAX);
#define EIGHT(at)                                               \
    {                                                           \
        __m256 x = _mm512_cvtpd_ps(_mm512_loadu_pd(from + at)); \
        _mm256_storeu_ps(to + at, x);                           \
        largest = _mm256_max_epi32(largest, _mm256_and_si256(_mm256_castps_si256(x), magnitude)); \
    }
    for (intptr_t i = 0; i < n - 8; i += 8) EIGHT(i)
    EIGHT(n - 8)
#undef EIGHT
    return !_mm256_cmpgt_epi32_mask(largest, _mm256_set1_epi32(0x7f7fffff));
}
#endif

static inline int narrow(int level, float *to, const double *from, intptr_t n) {
    static int (*const variants[])(float *, const double *, intptr_t) =
        FASTRL_BY_LEVEL(narrow_scalar, narrow_scalar, narrow_avx2, narrow_avx512);
    return variants[level](to, from, n);
}

#endif
