/* GAE, V-trace and Retrace, for float and double at each SIMD level.
 *
 * Every level gives the same bits. Episode ends select rather than multiply, so that a NaN never crosses
 * one. */
#ifndef FASTRL_RETURNS_H
#define FASTRL_RETURNS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "simd/cpu.h"
#include "simd/quads.h"
#ifdef FASTRL_X86
#include <immintrin.h>
#endif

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

/* The options of a pass. Unless it is CHAINED to the next row, it gives the TD errors and their targets. */
enum { TRUNCATES = 1, VARIES = 2, CHAINED = 4, NO_ADVANTAGES = 8, NO_RETURNS = 16 };

enum { RATIO_BLOCK = 512 }; /* ratios that are computed at once; a multiple of every group */
enum { BEHIND = 768 };      /* bytes to prefetch, since the CPU is slow to follow a walk backwards */

#define JOINED_AS_GIVEN(a, b, c) a##_##b##_##c
#define JOINED(a, b, c) JOINED_AS_GIVEN(a, b, c)

#define BYTES 16
#define WIDE 0
#include "simd/returns_pass.h"
#define WIDE 1
#include "simd/returns_pass.h"
#undef BYTES
#ifdef FASTRL_X86
#define BYTES 32
#define WIDE 0
#include "simd/returns_pass.h"
#define WIDE 1
#include "simd/returns_pass.h"
#undef BYTES
#define BYTES 64
#define WIDE 0
#include "simd/returns_pass.h"
#define WIDE 1
#include "simd/returns_pass.h"
#undef BYTES
#endif

#ifdef FASTRL_X86
#define BY_WIDTH(name, level, bytes)                                                   \
    (level >= FASTRL_AVX512 && bytes >= 64 ? (wide ? name##_double_64 : name##_float_64) \
     : level >= FASTRL_AVX2 && bytes >= 32 ? (wide ? name##_double_32 : name##_float_32) \
                                           : (wide ? name##_double_16 : name##_float_16))
#else
#define BY_WIDTH(name, level, bytes) (wide ? name##_double_16 : name##_float_16)
#endif

/* Fills the elements [start, stop), which lie either in the last row or before it. Elements that depend on
 * each other are at least `apart` apart, which limits the width of the vectors. */
static void pass(int level, int wide, const Recurrence *job, int options, intptr_t start, intptr_t stop,
                 intptr_t apart) {
    double ratios[RATIO_BLOCK] __attribute__((aligned(64)));
    const intptr_t size = wide ? 8 : 4, ahead = job->kind == RETRACE ? job->envs : 0;
    while (stop > start) {
        const intptr_t first = job->kind != GAE && stop - start > RATIO_BLOCK ? stop - RATIO_BLOCK : start;
        const intptr_t lanes = stop - first < apart ? stop - first : apart;
        if (job->kind == VTRACE || (job->kind == RETRACE && options & CHAINED))
            BY_WIDTH(exps, level, 64)((char *)job->log_ratios + (first + ahead) * size, stop - first, ratios);
        BY_WIDTH(pass, level, lanes * size)(job, options, first, stop, lanes, ratios);
        stop = first;
    }
}

/* Turns one environment's TD errors into advantages. Four steps inside an episode take the later advantage
 * in one multiply-add each, which quarters the chain of dependent operations. */
#define DEFINE_SCAN(real)                                                                                   \
    static void scan_##real(intptr_t t, real c, const uint8_t *terminated, const uint8_t *truncated,        \
                            real *a) {                                                                      \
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
    }

DEFINE_SCAN(float)
DEFINE_SCAN(double)

/* Fills the rows [start, stop), at least one, after the later ones. `wide` is whether the arrays hold
 * doubles. The clips must be finite in that type. */
static inline void returns_run(int level, const Recurrence *job, int wide, intptr_t start, intptr_t stop) {
    const int options = (job->truncated ? TRUNCATES : 0) | (job->gammas ? VARIES : 0);
    const intptr_t n = job->envs;
    if (stop == job->steps) stop--, pass(level, wide, job, options, stop * n, stop * n + n, n);
    if (job->kind != GAE || n > 1 || job->gammas)
        return pass(level, wide, job, options | CHAINED, start * n, stop * n, n);

    const uint8_t *end = job->terminated + start, *cut = job->truncated ? job->truncated + start : end;
    const double decay = job->gamma * job->lam;
    pass(level, wide, job, options | NO_RETURNS, start, stop, stop - start);
    if (wide) scan_double(stop + 1 - start, decay, end, cut, (double *)job->advantages + start);
    else scan_float(stop + 1 - start, decay, end, cut, (float *)job->advantages + start);
    /* Not advantages + values, which loses a small return in a state of large value. */
    pass(level, wide, job, options | CHAINED | NO_ADVANTAGES, start, stop, stop - start);
}

#endif
