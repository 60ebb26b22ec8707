/* Generalised advantage estimation, for float and double at each SIMD level.
 *
 * One source serves every level: the compiler vectorises it for the level's target, and every level gives
 * the same bits. Episode ends select rather than multiply, so that a NaN never crosses one. */
#ifndef FASTRL_GAE_H
#define FASTRL_GAE_H

#include <stdint.h>
#include <string.h>

#include "simd/cpu.h"

/* Arrays are (steps, envs). `truncated` and `final_values` are both given or both NULL. */
typedef struct {
    intptr_t steps, envs;
    double gamma, lam;
    const void *rewards, *values, *last_values, *final_values;
    const uint8_t *terminated, *truncated;
    void *advantages, *returns;
} Gae;

enum { GAE_ADVANTAGES = 1, GAE_RETURNS, GAE_BOTH }; /* what a pass fills */

#define DEFINE_GAE(real)                                                                                    \
    /* One row. `ahead` is the next row's advantages; with `chained` 0 the result is the TD errors. */      \
    FASTRL_INLINE void gae_row_##real(intptr_t n, real gamma, real decay, int chained, int truncates,       \
                                      int fills, const real *restrict rewards, const real *values,          \
                                      const real *next, const real *restrict finals,                        \
                                      const uint8_t *restrict terminated,                                   \
                                      const uint8_t *restrict truncated, const real *restrict ahead,        \
                                      real *restrict advantages, real *restrict returns) {                  \
        for (intptr_t i = 0; i < n; i++) {                                                                  \
            real future = gamma * next[i];                                                                  \
            if (chained) future += decay * ahead[i];                                                        \
            if (truncates) {                                                                                \
                real cut_short = gamma * finals[i];                                                         \
                future = truncated[i] ? cut_short : future;                                                 \
            }                                                                                               \
            real target = rewards[i] + (terminated[i] ? 0 : future);                                        \
            if (fills & GAE_RETURNS) returns[i] = target;                                                   \
            if (fills & GAE_ADVANTAGES) advantages[i] = target - values[i];                                 \
        }                                                                                                   \
    }                                                                                                       \
                                                                                                            \
    /* Turns one environment's TD errors into advantages. Four steps inside an episode take the later */    \
    /* advantage in one multiply-add each, which quarters the chain of dependent operations. */             \
    FASTRL_INLINE void gae_scan_##real(intptr_t t, real c, const uint8_t *terminated,                       \
                                       const uint8_t *truncated, real *a) {                                 \
        real c2 = c * c, c3 = c2 * c, c4 = c2 * c2, carry = 0;                                              \
        while (t > 0) {                                                                                     \
            uint32_t ends = 1, cuts = 0;                                                                    \
            if (t >= 4) memcpy(&ends, terminated + t - 4, 4), memcpy(&cuts, truncated + t - 4, 4);          \
            if (ends | cuts) {                                                                              \
                for (intptr_t stop = t >= 4 ? t - 4 : 0; t > stop; t--)                                     \
                    carry = a[t - 1] += terminated[t - 1] | truncated[t - 1] ? 0 : c * carry;               \
                continue;                                                                                   \
            }                                                                                               \
            t -= 4;                                                                                         \
            real p3 = a[t + 3], p2 = a[t + 2] + c * p3, p1 = a[t + 1] + c * p2, p0 = a[t] + c * p1;         \
            a[t + 3] = p3 + c * carry, a[t + 2] = p2 + c2 * carry, a[t + 1] = p1 + c3 * carry;              \
            carry = a[t] = p0 + c4 * carry;                                                                 \
        }                                                                                                   \
    }                                                                                                       \
                                                                                                            \
    FASTRL_INLINE void gae_all_##real(const Gae *job, int truncates) {                                      \
        const real *r = job->rewards, *v = job->values, *f = truncates ? job->final_values : v;             \
        const uint8_t *end = job->terminated, *cut = truncates ? job->truncated : end;                      \
        real *a = job->advantages, *g = job->returns, gamma = job->gamma, decay = job->gamma * job->lam;    \
        intptr_t n = job->envs, at = (job->steps - 1) * n;                                                  \
        gae_row_##real(n, gamma, decay, 0, truncates, GAE_BOTH, r + at, v + at, job->last_values, f + at,   \
                       end + at, cut + at, NULL, a + at, g + at);                                           \
        if (n == 1) {                                                                                       \
            gae_row_##real(at, gamma, decay, 0, truncates, GAE_ADVANTAGES, r, v, v + 1, f, end, cut, NULL,  \
                           a, NULL);                                                                        \
            gae_scan_##real(at + 1, decay, end, cut, a);                                                    \
            /* Not a + v, which loses a small return in a state of large value. */                          \
            gae_row_##real(at, gamma, decay, 1, truncates, GAE_RETURNS, r, v, v + 1, f, end, cut, a + 1,    \
                           NULL, g);                                                                        \
            return;                                                                                         \
        }                                                                                                   \
        for (at -= n; at >= 0; at -= n)                                                                     \
            gae_row_##real(n, gamma, decay, 1, truncates, GAE_BOTH, r + at, v + at, v + at + n, f + at,     \
                           end + at, cut + at, a + at + n, a + at, g + at);                                 \
    }

DEFINE_GAE(float)
DEFINE_GAE(double)

#define GAE_VARIANT(level, target)                                                          \
    target static void gae_##level(const Gae *job, int wide) {                              \
        if (wide) job->truncated ? gae_all_double(job, 1) : gae_all_double(job, 0);         \
        else job->truncated ? gae_all_float(job, 1) : gae_all_float(job, 0);                \
    }

GAE_VARIANT(baseline, )
#ifdef FASTRL_X86
GAE_VARIANT(avx2, FASTRL_TARGET_AVX2)
GAE_VARIANT(avx512, FASTRL_TARGET_AVX512)
#endif

/* `steps` and `envs` are positive. `wide` is whether the arrays hold doubles. */
static inline void gae_run(int level, const Gae *job, int wide) {
    static void (*const variants[])(const Gae *, int) =
        FASTRL_BY_LEVEL(gae_baseline, gae_baseline, gae_avx2, gae_avx512);
    variants[level](job, wide);
}

#endif
