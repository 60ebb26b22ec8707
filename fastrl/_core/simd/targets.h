/* One-step Q-learning targets.
 *
 * A row's value is the target network's at the first legal action that the chooser (the online network, or
 * the target network itself) likes best, and NaN if the chooser has a NaN among the legal actions. */
#ifndef FASTRL_TARGETS_H
#define FASTRL_TARGETS_H

#include <math.h>
#include <stdint.h>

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
/* A row of 8 to 64 actions is `parts` vectors, the last of which overlaps the one before it. */
FASTRL_TARGET_AVX2 FASTRL_INLINE void pick_by_vectors(const Targets *job, int parts) {
    const float *chooser = job->chooser, *target = job->target;
    float *out = job->out;
    intptr_t actions = job->actions, tail = actions - 8;
    for (intptr_t i = 0, rows = job->rows; i < rows; i++, chooser += actions, target += actions) {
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

FASTRL_TARGET_AVX2 FASTRL_INLINE void pick_avx2(const Targets *job) {
    if (job->legal || job->actions < 8 || job->actions > 64) pick_any_float(job);
    else if (job->actions <= 16) pick_by_vectors(job, job->actions == 8 ? 1 : 2);
    else if (job->actions <= 24) pick_by_vectors(job, 3);
    else pick_by_vectors(job, (job->actions + 7) / 8);
}

TARGETS_VARIANT(avx2, FASTRL_TARGET_AVX2, pick_avx2)
#endif

FASTRL_INLINE void *moved(const void *array, intptr_t bytes) { return array ? (char *)array + bytes : NULL; }

/* Fills the rows [start, stop). `actions` is positive. `wide` is whether the arrays hold doubles. */
static inline void targets_run(int level, const Targets *job, int wide, intptr_t start, intptr_t stop) {
    static void (*const variants[])(const Targets *, int) =
        FASTRL_BY_LEVEL(targets_baseline, targets_baseline, targets_avx2, targets_avx2);
    const intptr_t bytes = start * (wide ? 8 : 4), actions = job->actions;
    const Targets part = {
        stop - start, actions, job->gamma, moved(job->rewards, bytes), moved(job->gammas, bytes),
        moved(job->chooser, bytes * actions), moved(job->target, bytes * actions), job->terminated + start,
        moved(job->legal, start * actions), moved(job->out, bytes)};
    variants[level](&part, wide);
}

#endif
