/* Compiles the AVX-512 level of floats.h for AVX2, with a loop in place of each intrinsic that it uses. */
#include <immintrin.h>
#include <math.h>

#define LANES_LEVEL LANES_SCALAR
#include "simd/lanes.h"
#undef LANES_LEVEL

#define runs(level) fastrl_cpu_supports(level == FASTRL_AVX512 ? FASTRL_AVX2 : level)

#undef FASTRL_TARGET_AVX512
#define FASTRL_TARGET_AVX512 FASTRL_TARGET_AVX2

#define LANE_BY_LANE(name, type, arguments, lane)                                                    \
    FASTRL_TARGET_AVX2 __attribute__((noinline)) static type name arguments {                        \
        type result = {0};                                                                           \
        for (unsigned i = 0; i < sizeof result / sizeof(float); i++) result[i] = lane;               \
        return result;                                                                               \
    }
LANE_BY_LANE(wide_all, __m512, (float x), x)
LANE_BY_LANE(wide_fma, __m512, (__m512 a, __m512 b, __m512 c), fmaf(a[i], b[i], c[i]))
LANE_BY_LANE(wide_max, __m512, (__m512 a, __m512 b), a[i] > b[i] ? a[i] : b[i])
LANE_BY_LANE(wide_min, __m512, (__m512 a, __m512 b), a[i] < b[i] ? a[i] : b[i])
LANE_BY_LANE(wide_low, __m512, (__m512 a, __m512 b), (i % 2 ? b : a)[i / 4 * 4 + i % 4 / 2])
LANE_BY_LANE(wide_high, __m512, (__m512 a, __m512 b), (i % 2 ? b : a)[i / 4 * 4 + i % 4 / 2 + 2])
LANE_BY_LANE(wide_quad, __m512, (__m512 a, int lanes, __m128 b), lanes >> i & 1 ? b[i % 4] : a[i])
LANE_BY_LANE(wide_inverse, __m512, (__m512 a), 1.00006f / a[i])
LANE_BY_LANE(wide_inverse_root, __m512, (__m512 a), 0.99994f / sqrtf(a[i]))
LANE_BY_LANE(wide_half, __m256, (__m512 a, int half), a[8 * half + i])

#undef _mm512_extractf32x8_ps
#define _mm512_set1_ps wide_all
#define _mm512_fmadd_ps wide_fma
#define _mm512_max_ps wide_max
#define _mm512_min_ps wide_min
#define _mm512_unpacklo_ps wide_low
#define _mm512_unpackhi_ps wide_high
#define _mm512_mask_broadcast_f32x4 wide_quad
#define _mm512_broadcast_f32x4(b) wide_quad(wide_all(0), -1, b)
#define _mm512_rcp14_ps wide_inverse
#define _mm512_rsqrt14_ps wide_inverse_root
#define _mm512_extractf32x8_ps wide_half
#define _mm512_castps512_ps256(a) wide_half(a, 0)
