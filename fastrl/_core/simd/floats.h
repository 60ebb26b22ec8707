/* Vectors of float32, at the level that LANES_LEVEL names; used as lanes.h is.
 *
 * Unlike there, levels round differently: those that can fuse a multiplication and an addition do, and sums
 * run in as many lanes as the level has. The scalar level has the compiler's own vectors of four. */
#include "lanes.h"
#include "quads.h"

#ifndef FASTRL_FLOATS_H
#define FASTRL_FLOATS_H

#include <stddef.h>

#define MAX_FLOATS 16

#if defined(FASTRL_X86)
FASTRL_INLINE FASTRL_TARGET_AVX2 Quad fold_avx2(__m256 v) {
    return _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
}

FASTRL_INLINE FASTRL_TARGET_AVX512 Quad fold_avx512(__m512 v) {
    return fold_avx2(_mm512_castps512_ps256(v) + _mm512_extractf32x8_ps(v, 1));
}

FASTRL_INLINE FASTRL_TARGET_AVX2 __m256 of_quads_avx2(const float* p, ptrdiff_t step) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(p)), _mm_loadu_ps(p + step), 1);
}

FASTRL_INLINE FASTRL_TARGET_AVX512 __m512 of_quads_avx512(const float* p, ptrdiff_t step) {
    __m512 v = _mm512_broadcast_f32x4(_mm_loadu_ps(p));
    for (int k = 1; k < 4; k++) v = _mm512_mask_broadcast_f32x4(v, 15 << 4 * k, _mm_loadu_ps(p + k * step));
    return v;
}
#endif

#endif

#undef FLOATS    /* how many lanes a vector has */
#undef REGISTERS /* how many vectors the CPU holds */
#undef floats_all
#undef floats_fma /* (a, b, c): a * b + c */
#undef floats_max /* (limit, v); a NaN in `v` stays */
#undef floats_min /* likewise */
#undef floats_sqrt
#undef floats_fold     /* a Quad with the same sum */
#undef floats_of_quads /* (p, step): the Quads at p, p + step, ... */
#undef floats_zip_low  /* (a, b): a0 b0 a1 b1, in each Quad */
#undef floats_zip_high /* a2 b2 a3 b3 */
#undef floats_rough_inverse /* within 2^-14, where every CPU of the level gives the same bits */
#undef floats_rough_inverse_root

#if LANES_LEVEL == LANES_SCALAR
#define FLOATS 4
#define REGISTERS 16
#define floats_all(x) ((Quad){x, x, x, x})
#define floats_fma(a, b, c) ((a) * (b) + (c))
#define floats_max(limit, v) quad_choose((limit) > (v), limit, v)
#define floats_min(limit, v) quad_choose((limit) < (v), limit, v)
#define floats_sqrt(v) ((Quad){sqrtf((v)[0]), sqrtf((v)[1]), sqrtf((v)[2]), sqrtf((v)[3])})
#define floats_fold(v) (v)
#define floats_of_quads(p, step) (*(const Quad*)(p))
#define floats_zip_low(a, b) quad_pick(a, b, 0, 4, 1, 5)
#define floats_zip_high(a, b) quad_pick(a, b, 2, 6, 3, 7)

#elif LANES_LEVEL == LANES_NEON
#define FLOATS 4
#define REGISTERS 32
#define floats_all vdupq_n_f32
#define floats_fma(a, b, c) vfmaq_f32(c, a, b)
#define floats_max vmaxq_f32
#define floats_min vminq_f32
#define floats_sqrt vsqrtq_f32
#define floats_fold(v) (v)
#define floats_of_quads(p, step) vld1q_f32(p)
#define floats_zip_low vzip1q_f32
#define floats_zip_high vzip2q_f32

#elif LANES_LEVEL == LANES_AVX2
#define FLOATS 8
#define REGISTERS 16
#define floats_all _mm256_set1_ps
#define floats_fma _mm256_fmadd_ps
#define floats_max _mm256_max_ps
#define floats_min _mm256_min_ps
#define floats_sqrt _mm256_sqrt_ps
#define floats_fold fold_avx2
#define floats_of_quads of_quads_avx2
#define floats_zip_low _mm256_unpacklo_ps
#define floats_zip_high _mm256_unpackhi_ps

#elif LANES_LEVEL == LANES_AVX512
#define FLOATS 16
#define REGISTERS 32
#define floats_all _mm512_set1_ps
#define floats_fma _mm512_fmadd_ps
#define floats_max _mm512_max_ps
#define floats_min _mm512_min_ps
#define floats_sqrt _mm512_sqrt_ps
#define floats_fold fold_avx512
#define floats_of_quads of_quads_avx512
#define floats_zip_low _mm512_unpacklo_ps
#define floats_zip_high _mm512_unpackhi_ps
#define floats_rough_inverse _mm512_rcp14_ps
#define floats_rough_inverse_root _mm512_rsqrt14_ps
#endif

#define Floats AT_LEVEL(floats)
#define floats_at(p) (*(AT_LEVEL(floats_in_memory)*)(p))
typedef float Floats __attribute__((vector_size(4 * FLOATS)));
typedef float AT_LEVEL(floats_in_memory) __attribute__((vector_size(4 * FLOATS), aligned(4), may_alias));
