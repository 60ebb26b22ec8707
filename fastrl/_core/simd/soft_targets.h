/* The targets of SAC and TD3: the lowest critic's value, less the weighted log-probability. */
#ifndef FASTRL_SOFT_TARGETS_H
#define FASTRL_SOFT_TARGETS_H

#include "simd/targets.h"

/* Critic c values row i at next_q[c][i * stride], and a NaN from any critic is kept. `gammas` and `log_probs`
 * may be NULL. */
typedef struct {
    intptr_t rows, critics, stride;
    double gamma, alpha;
    const void *rewards, *gammas, *log_probs;
    const void **next_q;
    const uint8_t *terminated;
    void *out;
} SoftTargets;

#define DEFINE_SOFT_TARGETS(real)                                                                           \
    FASTRL_INLINE void lower_##real(intptr_t rows, intptr_t stride, const real *a, const real *b,           \
                                    real *restrict out) {                                                   \
        for (intptr_t i = 0; i < rows; i++) {                                                               \
            const real x = a ? a[i * stride] : out[i], y = b[i * stride];                                   \
            out[i] = ((x < y) | (x != x)) ? x : y;                                                          \
        }                                                                                                   \
    }                                                                                                       \
                                                                                                            \
    FASTRL_INLINE void soft_##real(const SoftTargets *job, intptr_t start, intptr_t stop) {                 \
        const intptr_t rows = stop - start, stride = job->stride, skipped = start * stride;                 \
        const real *first = (const real *)job->next_q[0] + skipped, alpha = job->alpha;                     \
        const real *second = (const real *)job->next_q[job->critics > 1] + skipped;                         \
        const real *log_probs = job->log_probs, *gammas = job->gammas;                                      \
        real *restrict out = (real *)job->out + start;                                                      \
        if (stride == 1) lower_##real(rows, 1, first, second, out);                                         \
        else if (stride == 2 && second == first + 1) lower_##real(rows, 2, first, first + 1, out);          \
        else lower_##real(rows, stride, first, second, out);                                                \
        for (intptr_t c = 2; c < job->critics; c++)                                                         \
            lower_##real(rows, stride, NULL, (const real *)job->next_q[c] + skipped, out);                  \
        for (intptr_t i = 0; log_probs && i < rows; i++) out[i] -= alpha * log_probs[start + i];            \
        discount_##real(rows, (const real *)job->rewards + start, job->terminated + start, job->gamma,      \
                        gammas ? gammas + start : NULL, out);                                               \
    }

DEFINE_SOFT_TARGETS(float)
DEFINE_SOFT_TARGETS(double)

#define SOFT_TARGETS_VARIANT(level, target)                                                             \
    target static void soft_##level(const SoftTargets *job, int wide, intptr_t start, intptr_t stop) {  \
        wide ? soft_double(job, start, stop) : soft_float(job, start, stop);                            \
    }

SOFT_TARGETS_VARIANT(baseline, )
#ifdef FASTRL_X86
SOFT_TARGETS_VARIANT(avx2, FASTRL_TARGET_AVX2)
#endif

/* Fills the rows [start, stop). `critics` is positive. */
static inline void soft_targets_run(int level, const SoftTargets *job, int wide, intptr_t start,
                                    intptr_t stop) {
    static void (*const variants[])(const SoftTargets *, int, intptr_t, intptr_t) =
        FASTRL_BY_LEVEL(soft_baseline, soft_baseline, soft_avx2, soft_avx2);
    variants[level](job, wide, start, stop);
}

#endif
