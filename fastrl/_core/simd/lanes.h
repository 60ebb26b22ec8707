/* Vectors of 64-bit lanes, so that a kernel is written once and compiled for each level.
 *
 * A kernel's header includes this file, and each_level.h includes that header once for each LANES_LEVEL.
 * `Reals` and `Words` take C's arithmetic operators, and every operation gives the same bits at every
 * level. */
#ifndef FASTRL_LANES_H
#define FASTRL_LANES_H

#include <math.h>
#include <stdint.h>

#include "cpu.h"

#define LANES_SCALAR 0
#define LANES_NEON 1
#define LANES_AVX2 2
#define LANES_AVX512 3

#if defined(FASTRL_X86)
#include <immintrin.h>

FASTRL_INLINE FASTRL_TARGET_AVX2 __m256i count_bits_avx2(__m256i words) {
    const __m256i ones =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    const __m256i nibble = _mm256_set1_epi8(15);
    __m256i low = _mm256_shuffle_epi8(ones, words & nibble);
    __m256i high = _mm256_shuffle_epi8(ones, _mm256_srli_epi16(words, 4) & nibble);
    return _mm256_sad_epu8(_mm256_add_epi8(low, high), _mm256_setzero_si256());
}

FASTRL_INLINE FASTRL_TARGET_AVX512 __m512i count_bits_avx512(__m512i words) {
    const __m512i ones =
        _mm512_broadcast_i32x4(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    const __m512i nibble = _mm512_set1_epi8(15);
    __m512i low = _mm512_shuffle_epi8(ones, words & nibble);
    __m512i high = _mm512_shuffle_epi8(ones, _mm512_srli_epi16(words, 4) & nibble);
    return _mm512_sad_epu8(_mm512_add_epi8(low, high), _mm512_setzero_si512());
}

/* AVX2 cannot convert 64-bit integers, but one below 2^52 is the mantissa of itself plus 2^52. */
FASTRL_INLINE FASTRL_TARGET_AVX2 __m256d to_reals_avx2(__m256i words) {
    const __m256d shift = _mm256_set1_pd(0x1p52);
    return (__m256d)(words | (__m256i)shift) - shift;
}

/* The correctly rounded root of x >= 0, from the multipliers, which idle while the divider takes 16 cycles.
 *
 * With y within 2^-14 of 1/sqrt(x) and e = 1 - x y^2, a series gives g within 2^-39 of the root, which is
 * exactly g + (x - g^2) / (g + sqrt(x)). That last factor is y (1/2 + e/4), give or take y 2^-28. Rounding is
 * monotonic, so where both ends of a wider bracket round alike, they give the answer. The divider takes the
 * rest: roots close to a tie, infinity, and values so small that x - g^2 would underflow. */
FASTRL_INLINE FASTRL_TARGET_AVX512 __m512d sqrt_by_multiplying(__m512d x) {
    const __mmask8 nonzero = _mm512_test_epi64_mask((__m512i)x, (__m512i)x);
    const __m512d y = _mm512_maskz_rsqrt14_pd(nonzero, x), rough = x * y;
    const __m512d e = _mm512_fnmadd_pd(rough, y, _mm512_set1_pd(1));
    const __m512d g =
        _mm512_fmadd_pd(rough * e, _mm512_fmadd_pd(e, _mm512_set1_pd(0.375), _mm512_set1_pd(0.5)), rough);
    const __m512d rest = _mm512_fnmadd_pd(g, g, x) * y;
    const __m512d factor = _mm512_fmadd_pd(e, _mm512_set1_pd(0.25), _mm512_set1_pd(0.5 + 0x1p-27));
    const __m512d root = _mm512_fmadd_pd(rest, factor, g), other = _mm512_fmadd_pd(rest, factor - 0x1p-26, g);
    const __mmask8 large_enough = _mm512_cmp_pd_mask(y, _mm512_set1_pd(0x1p400), _CMP_LT_OQ);
    if (__builtin_expect(_mm512_mask_cmp_pd_mask(large_enough, root, other, _CMP_EQ_OQ) == 0xff, 1))
        return root;
    return _mm512_sqrt_pd(x);
}
#elif defined(FASTRL_ARM)
#include <arm_neon.h>
#endif

/* The baseline of x86-64 has no instruction for this, and the compiler's fallback is a library call. */
FASTRL_INLINE uint64_t count_bits_scalar(uint64_t word) {
    word -= (word >> 1) & 0x5555555555555555u;
    word = (word & 0x3333333333333333u) + ((word >> 2) & 0x3333333333333333u);
    return (((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u) >> 56;
}

FASTRL_INLINE double min_scalar(double a, double b) { return a < b ? a : b; }

#endif

#undef LANES           /* how many lanes a vector has */
#undef AT_LEVEL        /* a name with the level's suffix */
#undef TARGET          /* the attribute of a function that uses vectors */
#undef COUNTING_TARGET /* the same, for one that uses words_count_bits */
#undef Reals
#undef reals_load
#undef reals_store
#undef reals_all
#undef reals_min
#undef reals_min_aside /* reals_min of values >= 0, on other execution units where there are any */
#undef reals_abs
#undef reals_sqrt
#undef reals_sqrt_aside /* likewise */
#undef reals_shift_in   /* (before, v): the last lane of `before`, then all but the last lane of `v` */
#undef reals_keep       /* (v, low, key, high): `v` where low <= key <= high, and infinity elsewhere */
#undef Words
#undef words_load
#undef words_all
#undef words_or_xor /* (a, b, c): a | (b ^ c) */
#undef words_xor3
#undef words_carry /* (a, b, c, sum): the majority of three bits, whose words_xor3 is `sum` */
#undef words_count_bits
#undef words_look_up_bits /* words_count_bits, for a function that is not marked COUNTING_TARGET */
#undef words_to_reals /* of values below 2^52 */

#if LANES_LEVEL == LANES_SCALAR
#define LANES 1
#define AT_LEVEL(name) name##_scalar
#define TARGET
#define COUNTING_TARGET
#define Reals double
#define reals_load(p) (*(p))
#define reals_store(p, v) (*(p) = (v))
#define reals_all(x) ((double)(x))
#define reals_min min_scalar
#define reals_abs fabs
#define reals_sqrt sqrt
#define reals_shift_in(before, v) (before)
#define reals_keep(v, low, key, high) ((low) <= (key) && (key) <= (high) ? (v) : INFINITY)
#define Words uint64_t
#define words_load(p) (*(p))
#define words_all(x) ((uint64_t)(x))
#define words_or_xor(a, b, c) ((a) | ((b) ^ (c)))
#define words_count_bits count_bits_scalar
#define words_to_reals(v) ((double)(int64_t)(v))

#elif LANES_LEVEL == LANES_NEON
#define LANES 2
#define AT_LEVEL(name) name##_neon
#define TARGET
#define COUNTING_TARGET
#define Reals float64x2_t
#define reals_load vld1q_f64
#define reals_store vst1q_f64
#define reals_all vdupq_n_f64
#define reals_min vminq_f64
#define reals_abs vabsq_f64
#define reals_sqrt vsqrtq_f64
#define reals_shift_in(before, v) vextq_f64(before, v, 1)
#define reals_keep(v, low, key, high) \
    vbslq_f64(vandq_u64(vcleq_f64(low, key), vcleq_f64(key, high)), v, reals_all(INFINITY))
#define Words uint64x2_t
#define words_load vld1q_u64
#define words_all vdupq_n_u64
#define words_or_xor(a, b, c) ((a) | ((b) ^ (c)))
#define words_count_bits(v) vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(vcntq_u8(vreinterpretq_u8_u64(v)))))
#define words_to_reals vcvtq_f64_u64

#elif LANES_LEVEL == LANES_AVX2
#define LANES 4
#define AT_LEVEL(name) name##_avx2
#define TARGET FASTRL_TARGET_AVX2
#define COUNTING_TARGET FASTRL_TARGET_AVX2
#define Reals __m256d
#define reals_load _mm256_loadu_pd
#define reals_store _mm256_storeu_pd
#define reals_all _mm256_set1_pd
#define reals_min _mm256_min_pd
#define reals_abs(v) _mm256_andnot_pd(reals_all(-0.0), v)
#define reals_sqrt _mm256_sqrt_pd
#define reals_shift_in(before, v) _mm256_shuffle_pd(_mm256_permute2f128_pd(before, v, 0x21), v, 5)
#define reals_keep(v, low, key, high) \
    _mm256_blendv_pd(                 \
        reals_all(INFINITY), v,       \
        _mm256_and_pd(_mm256_cmp_pd(low, key, _CMP_LE_OQ), _mm256_cmp_pd(key, high, _CMP_LE_OQ)))
#define Words __m256i
#define words_load(p) _mm256_loadu_si256((const __m256i*)(p))
#define words_all _mm256_set1_epi64x
#define words_or_xor(a, b, c) ((a) | ((b) ^ (c)))
#define words_count_bits count_bits_avx2
#define words_to_reals to_reals_avx2

#elif LANES_LEVEL == LANES_AVX512
#define LANES 8
#define AT_LEVEL(name) name##_avx512
#define TARGET FASTRL_TARGET_AVX512
#define COUNTING_TARGET FASTRL_TARGET_VPOPCNT
#define Reals __m512d
#define reals_load _mm512_loadu_pd
#define reals_store _mm512_storeu_pd
#define reals_all _mm512_set1_pd
#define reals_min _mm512_min_pd
#define reals_min_aside(a, b) ((__m512d)_mm512_min_epi64((__m512i)(a), (__m512i)(b)))
#define reals_abs _mm512_abs_pd
#define reals_sqrt _mm512_sqrt_pd
#define reals_sqrt_aside sqrt_by_multiplying
#define reals_shift_in(before, v) ((__m512d)_mm512_alignr_epi64((__m512i)(v), (__m512i)(before), 7))
#define reals_keep(v, low, key, high) \
    _mm512_mask_mov_pd(               \
        reals_all(INFINITY),          \
        _mm512_mask_cmp_pd_mask(_mm512_cmp_pd_mask(low, key, _CMP_LE_OQ), key, high, _CMP_LE_OQ), v)
#define Words __m512i
#define words_load _mm512_loadu_si512
#define words_all _mm512_set1_epi64
#define words_or_xor(a, b, c) _mm512_ternarylogic_epi64(a, b, c, 0xf6)
#define words_xor3(a, b, c) _mm512_ternarylogic_epi64(a, b, c, 0x96)
#define words_carry(a, b, c, sum) _mm512_ternarylogic_epi64(b, c, sum, 0xd4)
#define words_count_bits _mm512_popcnt_epi64
#define words_look_up_bits count_bits_avx512
#define words_to_reals _mm512_cvtepi64_pd
#endif

#if LANES_LEVEL != LANES_AVX512
#define reals_min_aside reals_min
#define reals_sqrt_aside reals_sqrt
#define words_xor3(a, b, c) ((a) ^ ((b) ^ (c)))
#define words_carry(a, b, c, sum) (((b) & (c)) | ((a) & ((b) ^ (c))))
#define words_look_up_bits words_count_bits
#endif
