/* One-step Q-learning targets.
 *
 * A row's value is the target network's at the first legal action that the chooser (the online network, or
 * the target network itself) likes best, and NaN if the chooser has a NaN among the legal actions. */
#ifndef FASTRL_TARGETS_H
#define FASTRL_TARGETS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "simd/cpu.h"
#ifdef FASTRL_X86
#include <immintrin.h>
#endif

/* `chooser`, `target` and `legal` are (rows, actions). `legal` and `gammas` may be NULL. */
typedef struct {
    intptr_t rows, actions;
    double gamma;
    const void *rewards, *gammas, *chooser, *target;
    const uint8_t *terminated, *legal;
    void *out;
} Targets;

#define DEFINE_TARGETS(real)                                                                                \
    /* With `actions` a small constant, the compiler vectorises this across rows. */                        \
    FASTRL_INLINE void pick_##real(intptr_t rows, intptr_t actions, const real *chooser, const real *target, \
                                   real *restrict out) {                                                    \
        for (intptr_t i = 0; i < rows; i++) {                                                               \
            real best = chooser[i * actions], value = target[i * actions];                                  \
            int broken = best != best;                                                                      \
            for (intptr_t a = 1; a < actions; a++) {                                                        \
                real q = chooser[i * actions + a], worth = target[i * actions + a];                         \
                broken |= q != q;                                                                           \
                value = q > best ? worth : value;                                                           \
                best = q > best ? q : best;                                                                 \
            }                                                                                               \
            out[i] = broken ? NAN : value;                                                                  \
        }                                                                                                   \
    }                                                                                                       \
                                                                                                            \
    FASTRL_INLINE void pick_any_##real(const Targets *job) {                                                \
        const real *chooser = job->chooser, *target = job->target;                                          \
        real *out = job->out;                                                                               \
        intptr_t rows = job->rows, actions = job->actions;                                                  \
        if (!job->legal && actions == 2) return pick_##real(rows, 2, chooser, target, out);                 \
        if (!job->legal && actions == 3) return pick_##real(rows, 3, chooser, target, out);                 \
        if (!job->legal && actions == 4) return pick_##real(rows, 4, chooser, target, out);                 \
        for (intptr_t i = 0; i < rows; i++) {                                                               \
            intptr_t chosen = (i + 1) * actions - 1;                                                        \
            real best = -INFINITY;                                                                          \
            int broken = 0;                                                                                 \
            for (intptr_t at = chosen; at >= i * actions; at--) {                                           \
                int legal = !job->legal || job->legal[at];                                                  \
                real q = chooser[at];                                                                       \
                int better = legal & (q >= best);                                                           \
                broken |= legal & (q != q);                                                                 \
                chosen = better ? at : chosen;                                                              \
                best = better ? q : best;                                                                   \
            }                                                                                               \
            out[i] = broken ? NAN : target[chosen];                                                         \
        }                                                                                                   \
    }                                                                                                       \
                                                                                                            \
    /* Turns the picked values in `out` into targets. */                                                    \
    FASTRL_INLINE void discount_##real(intptr_t rows, const real *rewards, const uint8_t *terminated,       \
                                       real gamma, const real *gammas, real *restrict out) {                \
        for (intptr_t i = 0; i < rows; i++) {                                                               \
            real future = (gammas ? gammas[i] : gamma) * out[i];                                            \
            out[i] = rewards[i] + (terminated[i] ? 0 : future);                                             \
        }                                                                                                   \
    }

DEFINE_TARGETS(float)
DEFINE_TARGETS(double)

#define DISCOUNT(real, job) \
    discount_##real(job->rows, job->rewards, job->terminated, job->gamma, job->gammas, job->out)
#define TARGETS_VARIANT(level, target, pick_floats)                       \
    target static void targets_##level(const Targets *job, int wide) {    \
        if (wide) pick_any_double(job), DISCOUNT(double, job);            \
        else pick_floats(job), DISCOUNT(float, job);                      \
    }

TARGETS_VARIANT(baseline, , pick_any_float)

#ifdef FASTRL_X86
/* A row of 8 to 32 actions is `parts` vectors, the last of which overlaps the one before it. */
FASTRL_TARGET_AVX2 FASTRL_INLINE void pick_by_vectors(const Targets *job, int parts) {
    const float *chooser = job->chooser, *target = job->target;
    float *out = job->out;
    intptr_t actions = job->actions, tail = actions - 8;
    for (intptr_t i = 0, rows = job->rows; i < rows; i++, chooser += actions, target += actions) {
        __builtin_prefetch((const void *)((uintptr_t)chooser + 1024));
        __builtin_prefetch((const void *)((uintptr_t)target + 1024));
        __m256 last = _mm256_loadu_ps(chooser + tail), best = last, broken = _mm256_setzero_ps();
        for (int p = 0; p < parts - 1; p++) best = _mm256_max_ps(best, _mm256_loadu_ps(chooser + 8 * p));
        for (int p = 0; p < parts; p += 2) {
            __m256 even = p + 1 < parts ? _mm256_loadu_ps(chooser + 8 * p) : last;
            __m256 odd = p + 2 < parts ? _mm256_loadu_ps(chooser + 8 * p + 8) : last;
            broken = _mm256_or_ps(broken, _mm256_cmp_ps(even, odd, _CMP_UNORD_Q));
        }
        best = _mm256_max_ps(best, _mm256_permute2f128_ps(best, best, 1));
        best = _mm256_max_ps(best, _mm256_shuffle_ps(best, best, 0x4e));
        best = _mm256_max_ps(best, _mm256_shuffle_ps(best, best, 0xb1));
        uint64_t equal = (uint64_t)_mm256_movemask_ps(_mm256_cmp_ps(last, best, _CMP_EQ_OQ)) << tail;
        for (int p = 0; p < parts - 1; p++) {
            __m256 same = _mm256_cmp_ps(_mm256_loadu_ps(chooser + 8 * p), best, _CMP_EQ_OQ);
            equal |= (uint64_t)_mm256_movemask_ps(same) << 8 * p;
        }
        out[i] = _mm256_movemask_ps(broken) || !equal ? NAN : target[_tzcnt_u64(equal)];
    }
}

/* Four floats from each of the rows that are `stride` apart, one row to each 128 bits. */
FASTRL_TARGET_AVX2 FASTRL_INLINE __m256 quads_256(const float *first, intptr_t stride) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(first)), _mm_loadu_ps(first + stride), 1);
}

FASTRL_TARGET_AVX512 FASTRL_INLINE __m512 quads_512(const float *first, intptr_t stride) {
    __m512 quads = _mm512_broadcast_f32x4(_mm_loadu_ps(first));
    for (int k = 1; k < 4; k++)
        quads = _mm512_mask_broadcast_f32x4(quads, 15 << 4 * k, _mm_loadu_ps(first + k * stride));
    return quads;
}

/* A row to each lane, from four actions at a time that are transposed as they are loaded. It needs four
 * actions and a vector of rows; the last four and the last vector overlap the ones before them. */
#define DEFINE_PICK_BY_COLUMNS(bits, target_level)                                                          \
    target_level static void pick_by_columns_##bits(const Targets *job) {                                   \
        enum { ROWS = bits / 32 };                                                                          \
        typedef int32_t Lanes __attribute__((vector_size(bits / 8)));                                       \
        const intptr_t rows = job->rows, actions = job->actions;                                            \
        for (intptr_t i = 0; i < rows; i += ROWS) {                                                         \
            if (i + ROWS > rows) i = rows - ROWS;                                                           \
            const float *chooser = (const float *)job->chooser + i * actions;                               \
            const float *target = (const float *)job->target + i * actions;                                 \
            float *out = (float *)job->out + i;                                                             \
            __m##bits best = _mm##bits##_set1_ps(-INFINITY);                                                \
            Lanes chosen = {0};                                                                             \
            ORDERED_##bits ordered = ALL_ORDERED_##bits;                                                    \
            for (intptr_t a = 0; a < actions; a += 4) {                                                     \
                if (a + 4 > actions) a = actions - 4;                                                       \
                __m##bits q[4], pairs[4];                                                                   \
                for (int k = 0; k < 4; k++) q[k] = quads_##bits(chooser + k * actions + a, 4 * actions);    \
                for (int k = 0; k < 4; k += 2) {                                                            \
                    pairs[k] = _mm##bits##_unpacklo_ps(q[k], q[k + 1]);                                     \
                    pairs[k + 1] = _mm##bits##_unpackhi_ps(q[k], q[k + 1]);                                 \
                }                                                                                           \
                for (int k = 0; k < 2; k++) {                                                               \
                    q[2 * k] = _mm##bits##_shuffle_ps(pairs[k], pairs[k + 2], 0x44);                        \
                    q[2 * k + 1] = _mm##bits##_shuffle_ps(pairs[k], pairs[k + 2], 0xee);                    \
                    ordered = STILL_ORDERED_##bits(ordered, q[2 * k], q[2 * k + 1]);                        \
                }                                                                                           \
                for (int k = 0; k < 4; k++) {                                                               \
                    const Lanes better = q[k] > best;                                                       \
                    chosen = (better & (int32_t)(a + k)) | (~better & chosen);                              \
                    best = _mm##bits##_max_ps(best, q[k]);                                                  \
                }                                                                                           \
            }                                                                                               \
            volatile int32_t picks[ROWS]; /* loading them is quicker than extracting them */                \
            memcpy((void *)picks, &chosen, sizeof chosen);                                                  \
            for (int k = 0; k < ROWS; k++) out[k] = target[k * actions + picks[k]];                         \
            for (unsigned broken = BROKEN_##bits(ordered); broken; broken &= broken - 1)                    \
                out[_tzcnt_u32(broken)] = NAN;                                                              \
        }                                                                                                   \
    }

/* The lanes that have seen no NaN. */
#define ORDERED_256 __m256
#define ALL_ORDERED_256 (__m256)_mm256_set1_epi32(-1)
#define STILL_ORDERED_256(so_far, a, b) _mm256_and_ps(so_far, _mm256_cmp_ps(a, b, _CMP_ORD_Q))
#define BROKEN_256(ordered) (_mm256_movemask_ps(ordered) ^ 0xff)
#define ORDERED_512 __mmask16
#define ALL_ORDERED_512 0xffff
#define STILL_ORDERED_512(so_far, a, b) _mm512_mask_cmp_ps_mask(so_far, a, b, _CMP_ORD_Q)
#define BROKEN_512(ordered) (ordered ^ 0xffff)

DEFINE_PICK_BY_COLUMNS(256, FASTRL_TARGET_AVX2)
DEFINE_PICK_BY_COLUMNS(512, FASTRL_TARGET_AVX512)

FASTRL_INLINE int has_columns(const Targets *job, int rows) {
    return !job->legal && job->rows >= rows && job->actions > 4 && job->actions <= INT32_MAX;
}

/* Eight rows of two actions at a time. The last eight overlap the ones before them. */
FASTRL_TARGET_AVX2 FASTRL_INLINE void pick_of_two(const Targets *job) {
    const float *chooser = job->chooser, *target = job->target;
    float *out = job->out;
    for (intptr_t i = 0, rows = job->rows; i < rows; i += 8) {
        if (i + 8 > rows) i = rows - 8;
        const __m256 q0 = _mm256_loadu_ps(chooser + 2 * i), q1 = _mm256_loadu_ps(chooser + 2 * i + 8);
        const __m256 t0 = _mm256_loadu_ps(target + 2 * i), t1 = _mm256_loadu_ps(target + 2 * i + 8);
        const __m256 first = _mm256_shuffle_ps(q0, q1, 0x88), second = _mm256_shuffle_ps(q0, q1, 0xdd);
        __m256 value = _mm256_blendv_ps(_mm256_shuffle_ps(t0, t1, 0x88), _mm256_shuffle_ps(t0, t1, 0xdd),
                                        _mm256_cmp_ps(second, first, _CMP_GT_OQ));
        value = _mm256_blendv_ps(value, _mm256_set1_ps(NAN), _mm256_cmp_ps(first, second, _CMP_UNORD_Q));
        _mm256_storeu_ps(out + i, (__m256)_mm256_permute4x64_pd((__m256d)value, 0xd8));
    }
}

FASTRL_TARGET_AVX2 FASTRL_INLINE void pick_avx2(const Targets *job) {
    if (!job->legal && job->actions == 2 && job->rows >= 8) pick_of_two(job);
    else if (job->legal || job->actions < 8 || job->actions > 32)
        has_columns(job, 8) ? pick_by_columns_256(job) : pick_any_float(job);
    else if (job->actions == 8) pick_by_vectors(job, 1);
    else if (job->actions <= 16) pick_by_vectors(job, 2);
    else if (job->actions <= 24) pick_by_vectors(job, 3);
    else pick_by_vectors(job, 4);
}

TARGETS_VARIANT(avx2, FASTRL_TARGET_AVX2, pick_avx2)

FASTRL_TARGET_AVX512 static void targets_avx512(const Targets *job, int wide) {
    if (wide || !has_columns(job, 16)) targets_avx2(job, wide);
    else pick_by_columns_512(job), DISCOUNT(float, job);
}
#endif

FASTRL_INLINE void *moved(const void *array, intptr_t bytes) { return array ? (char *)array + bytes : NULL; }

/* Fills the rows [start, stop). `actions` is positive. `wide` is whether the arrays hold doubles. */
static inline void targets_run(int level, const Targets *job, int wide, intptr_t start, intptr_t stop) {
    static void (*const variants[])(const Targets *, int) =
        FASTRL_BY_LEVEL(targets_baseline, targets_baseline, targets_avx2, targets_avx512);
    if (start == 0 && stop == job->rows) return variants[level](job, wide);
    const intptr_t bytes = start * (wide ? 8 : 4), actions = job->actions;
    const Targets part = {
        stop - start, actions, job->gamma, moved(job->rewards, bytes), moved(job->gammas, bytes),
        moved(job->chooser, bytes * actions), moved(job->target, bytes * actions), job->terminated + start,
        moved(job->legal, start * actions), moved(job->out, bytes)};
    variants[level](&part, wide);
}

#endif
