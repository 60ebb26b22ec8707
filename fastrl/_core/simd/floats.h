/* Vectors of float32, at the level that LANES_LEVEL names; used as lanes.h is.
 *
 * Unlike there, levels round differently: those that can fuse a multiplication and an addition do, and sums
 * run in as many lanes as the level has. The scalar level has the compiler's own vectors of four. */
#include "lanes.h"
#include "quads.h"

#ifndef FASTRL_FLOATS_H
#define FASTRL_FLOATS_H

#define MAX_FLOATS 16

#if defined(FASTRL_X86)
FASTRL_INLINE FASTRL_TARGET_AVX2 Quad fold_avx2(__m256 v) {
    return _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
}

FASTRL_INLINE FASTRL_TARGET_AVX512 Quad fold_avx512(__m512 v) {
    return fold_avx2(_mm512_castps512_ps256(v) + _mm512_extractf32x8_ps(v, 1));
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
#undef floats_fold /* a Quad with the same sum */

#if LANES_LEVEL == LANES_SCALAR
#define FLOATS 4
#define REGISTERS 16
#define floats_all(x) ((Quad){x, x, x, x})
#define floats_fma(a, b, c) ((a) * (b) + (c))
#define floats_max(limit, v) quad_choose((limit) > (v), limit, v)
#define floats_min(limit, v) quad_choose((limit) < (v), limit, v)
#define floats_sqrt(v) ((Quad){sqrtf((v)[0]), sqrtf((v)[1]), sqrtf((v)[2]), sqrtf((v)[3])})
#define floats_fold(v) (v)

#elif LANES_LEVEL == LANES_NEON
#define FLOATS 4
#define REGISTERS 32
#define floats_all vdupq_n_f32
#define floats_fma(a, b, c) vfmaq_f32(c, a, b)
#define floats_max vmaxq_f32
#define floats_min vminq_f32
#define floats_sqrt vsqrtq_f32
#define floats_fold(v) (v)

#elif LANES_LEVEL == LANES_AVX2
#define FLOATS 8
#define REGISTERS 16
#define floats_all _mm256_set1_ps
#define floats_fma _mm256_fmadd_ps
#define floats_max _mm256_max_ps
#define floats_min _mm256_min_ps
#define floats_sqrt _mm256_sqrt_ps
#define floats_fold fold_avx2

#elif LANES_LEVEL == LANES_AVX512
#define FLOATS 16
#define REGISTERS 32
#define floats_all _mm512_set1_ps
#define floats_fma _mm512_fmadd_ps
#define floats_max _mm512_max_ps
#define floats_min _mm512_min_ps
#define floats_sqrt _mm512_sqrt_ps
#define floats_fold fold_avx512
#endif

#define Floats AT_LEVEL(floats)
#define floats_at(p) (*(AT_LEVEL(floats_in_memory)*)(p))
typedef float Floats __attribute__((vector_size(4 * FLOATS)));
typedef float AT_LEVEL(floats_in_memory) __attribute__((vector_size(4 * FLOATS), aligned(4), may_alias));
