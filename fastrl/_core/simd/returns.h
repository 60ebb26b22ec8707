/* GAE, V-trace and Retrace, for float and double at each SIMD level.
 *
 * One source serves every level: the compiler vectorises it for the level's target, and every level gives
 * the same bits. Episode ends select rather than multiply, so that a NaN never crosses one. */
#ifndef FASTRL_RETURNS_H
#define FASTRL_RETURNS_H

#include <float.h>
#include <stdint.h>
#include <string.h>

#include "simd/cpu.h"
#include "simd/exp.h"

enum { GAE, VTRACE, RETRACE };

/* Arrays are (steps, envs). `truncated` and `final_values` are both given or both NULL, and so are `gammas`
 * and `lams`, which replace `gamma` and `lam`. Retrace has no advantages, and needs no `final_values`: its
 * `values` are those of the actions taken, and its `next_values` those of the states that they led to. The
 * others have only the last row of `next_values`. */
typedef struct {
    int kind;
    intptr_t steps, envs;
    double gamma, lam, rho_clip, c_clip;
    const void *rewards, *values, *next_values, *final_values, *log_ratios, *gammas, *lams;
    const uint8_t *terminated, *truncated;
    void *advantages, *returns;
} Recurrence;

enum { TRUNCATES = 1, VARIES = 2, CHAINED = 4, NO_ADVANTAGES = 8, NO_RETURNS = 16 }; /* a pass's options */
enum { RATIO_BLOCK = 2048 }; /* ratios that are computed at once, and still in the cache when they are used */

#define DEFINE_RETURNS(real, largest)                                                                       \
    /* `n` elements from `at` on. Unless they are CHAINED to the next row, the advantages are TD errors. */ \
    /* With ratios, those are in `returns`. */                                                              \
    FASTRL_INLINE void pass_##real(const Recurrence *job, int kind, int options, intptr_t at, intptr_t n,   \
                                   const real *next, const real *restrict ahead,                            \
                                   real *restrict advantages, real *restrict returns) {                     \
        const real *rewards = job->rewards, *values = job->values, *finals = job->final_values;             \
        const real *gammas = job->gammas, *lams = job->lams;                                                \
        const uint8_t *terminated = job->terminated, *truncated = job->truncated;                           \
        const real rho_clip = job->rho_clip < largest ? job->rho_clip : largest;                            \
        const real c_clip = job->c_clip < largest ? job->c_clip : largest;                                  \
        const intptr_t envs = job->envs;                                                                    \
        real gamma = job->gamma, decay = job->gamma * job->lam;                                             \
        for (intptr_t i = 0; i < n; i++, at++) {                                                            \
            if (options & VARIES) gamma = gammas[at], decay = gamma * lams[at];                             \
            real future = gamma * next[i];                                                                  \
            if (kind == GAE && options & CHAINED) future += decay * ahead[i];                               \
            if (kind != RETRACE && options & TRUNCATES) {                                                   \
                real cut_short = gamma * finals[at];                                                        \
                future = truncated[at] ? cut_short : future;                                                \
            }                                                                                               \
            real target = rewards[at] + (terminated[at] ? 0 : future), error = target - values[at];         \
            if (kind == GAE) {                                                                              \
                if (!(options & NO_RETURNS)) returns[i] = target;                                           \
                if (!(options & NO_ADVANTAGES)) advantages[i] = error;                                      \
                continue;                                                                                   \
            }                                                                                               \
            real ratio = kind == VTRACE || options & CHAINED ? returns[i] : 0, carried = 0, traced = 0;     \
            if (options & CHAINED) {                                                                        \
                int ends = terminated[at] | (options & TRUNCATES ? truncated[at] : 0);                      \
                carried = decay * (ahead[i] - values[at + envs]);                                           \
                traced = (ratio > c_clip ? c_clip : ratio) * carried;                                       \
                carried = ends ? 0 : carried, traced = ends ? 0 : traced;                                   \
            }                                                                                               \
            if (kind == VTRACE) {                                                                           \
                real rho = ratio > rho_clip ? rho_clip : ratio;                                             \
                advantages[i] = rho * (error + carried);                                                    \
                /* Not value + rho * error, which loses a small target in a state of large value. */        \
                target += (rho - 1) * error;                                                                \
            }                                                                                               \
            returns[i] = target + traced;                                                                   \
        }                                                                                                   \
    }                                                                                                       \
                                                                                                            \
    /* Turns one environment's TD errors into advantages. Four steps inside an episode take the later */    \
    /* advantage in one multiply-add each, which quarters the chain of dependent operations. */             \
    FASTRL_INLINE void scan_##real(intptr_t t, real c, const uint8_t *terminated, const uint8_t *truncated, \
                                   real *a) {                                                               \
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
    FASTRL_INLINE void ratios_##real(intptr_t n, const real *logs, real *restrict ratios) {                 \
        for (intptr_t i = 0; i < n; i++) ratios[i] = exp_##real(logs[i]);                                   \
    }                                                                                                       \
                                                                                                            \
    /* The elements [start, stop), which are whole rows. Later rows are filled already. */                  \
    FASTRL_INLINE void rows_##real(const Recurrence *job, int kind, int options, intptr_t start,            \
                                   intptr_t stop) {                                                         \
        const real *v = job->values, *next = job->next_values, *logs = job->log_ratios;                     \
        real *g = job->returns, *a = kind == RETRACE ? g : job->advantages;                                 \
        const intptr_t n = job->envs, block = n * (1 + RATIO_BLOCK / n);                                    \
        if (stop == job->steps * n) {                                                                       \
            stop -= n;                                                                                      \
            if (kind == VTRACE) ratios_##real(n, logs + stop, g + stop);                                    \
            pass_##real(job, kind, options, stop, n, kind == RETRACE ? next + stop : next, NULL,            \
                        kind == RETRACE ? NULL : a + stop, g + stop);                                       \
        }                                                                                                   \
        if (kind == GAE && n == 1 && !(options & VARIES)) {                                                 \
            const uint8_t *end = job->terminated, *cut = options & TRUNCATES ? job->truncated : end;        \
            a += start, g += start, v += start, stop -= start;                                              \
            pass_##real(job, GAE, options | NO_RETURNS, start, stop, v + 1, NULL, a, NULL);                 \
            scan_##real(stop + 1, job->gamma * job->lam, end + start, cut + start, a);                      \
            /* Not a + v, which loses a small return in a state of large value. */                          \
            pass_##real(job, GAE, options | CHAINED | NO_ADVANTAGES, start, stop, v + 1, a + 1, NULL, g);   \
            return;                                                                                         \
        }                                                                                                   \
        while (stop > start) {                                                                              \
            const intptr_t first = kind != GAE && stop - block > start ? stop - block : start;              \
            if (kind != GAE) ratios_##real(stop - first, logs + first + (kind == RETRACE) * n, g + first);  \
            for (intptr_t at = stop - n; at >= first; at -= n)                                              \
                pass_##real(job, kind, options | CHAINED, at, n, kind == RETRACE ? next + at : v + at + n,  \
                            (kind == GAE ? a : g) + at + n, kind == RETRACE ? NULL : a + at, g + at);       \
            stop = first;                                                                                   \
        }                                                                                                   \
    }

DEFINE_RETURNS(float, FLT_MAX)
DEFINE_RETURNS(double, DBL_MAX)

/* A function for each kind and type: in one large function, the compiler keeps less in registers. */
#define RETURNS_VARIANT(name, target, kind, real)                                         \
    target static void name(const Recurrence *given, intptr_t start, intptr_t stop) {     \
        Recurrence job = *given;                                                          \
        if (job.gammas && !job.truncated) job.truncated = job.terminated, job.final_values = job.values; \
        if (job.gammas) rows_##real(&job, kind, TRUNCATES | VARIES, start, stop);         \
        else if (job.truncated) rows_##real(&job, kind, TRUNCATES, start, stop);          \
        else rows_##real(&job, kind, 0, start, stop);                                     \
    }

typedef void (*const ReturnsVariants[3][2])(const Recurrence *, intptr_t, intptr_t);

#define RETURNS_LEVEL(level, target)                                                     \
    RETURNS_VARIANT(gae_float_##level, target, GAE, float)                               \
    RETURNS_VARIANT(gae_double_##level, target, GAE, double)                             \
    RETURNS_VARIANT(vtrace_float_##level, target, VTRACE, float)                         \
    RETURNS_VARIANT(vtrace_double_##level, target, VTRACE, double)                       \
    RETURNS_VARIANT(retrace_float_##level, target, RETRACE, float)                       \
    RETURNS_VARIANT(retrace_double_##level, target, RETRACE, double)                     \
    static ReturnsVariants returns_##level = {{gae_float_##level, gae_double_##level},   \
                                              {vtrace_float_##level, vtrace_double_##level}, \
                                              {retrace_float_##level, retrace_double_##level}};

RETURNS_LEVEL(baseline, )
#ifdef FASTRL_X86
RETURNS_LEVEL(avx2, FASTRL_TARGET_AVX2)
RETURNS_LEVEL(avx512, FASTRL_TARGET_AVX512)
#endif

/* Fills the rows [start, stop), at least one, after the later ones. `wide` is whether the arrays hold
 * doubles. */
static inline void returns_run(int level, const Recurrence *job, int wide, intptr_t start, intptr_t stop) {
    static ReturnsVariants *const variants[] =
        FASTRL_BY_LEVEL(&returns_baseline, &returns_baseline, &returns_avx2, &returns_avx512);
    (*variants[level])[job->kind][wide](job, start * job->envs, stop * job->envs);
}

#endif
