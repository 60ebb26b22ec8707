/* The targets of distributional Q-learning: C51's projection, and QR-DQN's quantiles.
 *
 * The action is chosen as in targets.h, by the means of the chooser's distributions. Sums run in vectors of
 * 32 bytes at every level, so every level gives the same bits. */
#ifndef FASTRL_DISTRIBUTIONS_H
#define FASTRL_DISTRIBUTIONS_H

#include <float.h>
#include <string.h>

#include "simd/targets.h"

/* In `step`, `chooser` and `target` are (rows, actions, atoms), and `out` is (rows, atoms). Without a
 * `support` they are quantiles. With one, which rises and has two atoms or more, they are probabilities, and
 * `scratch` has room for SCRATCH_PER_ATOM * atoms of them. */
typedef struct {
    Targets step;
    intptr_t atoms;
    const void *support;
    void *scratch;
} Distributions;

enum { SCRATCH_PER_ATOM = 6, READ_AHEAD = 4096 /* bytes */ };

#define DEFINE_DISTRIBUTIONS(real, integer, epsilon)                                                        \
    typedef real real##s __attribute__((vector_size(32), aligned(sizeof(real)), may_alias));                \
    typedef integer real##_mask __attribute__((vector_size(32)));                                           \
                                                                                                            \
    /* The sum of `x`, weighted by `support` if there is one. The last vector overlaps the one before. */   \
    FASTRL_INLINE real total_##real(intptr_t atoms, const real *x, const real *support) {                   \
        enum { WIDTH = 32 / sizeof(real) };                                                                 \
        static const integer fresh[2 * WIDTH] = {[WIDTH ... 2 * WIDTH - 1] = -1};                           \
        real total = 0;                                                                                     \
        if (atoms < WIDTH) {                                                                                \
            for (intptr_t k = 0; k < atoms; k++) total += support ? x[k] * support[k] : x[k];               \
            return total;                                                                                   \
        }                                                                                                   \
        real##_mask keep;                                                                                   \
        memcpy(&keep, fresh + (size_t)atoms % WIDTH, 32);                                                   \
        real##s even = (real##s)((real##_mask)TERMS(real, atoms - WIDTH) & keep), odd = {0};                \
        intptr_t k = 0;                                                                                     \
        for (; k + 2 * WIDTH <= atoms; k += 2 * WIDTH) {                                                    \
            __builtin_prefetch((const void *)((uintptr_t)(x + k) + READ_AHEAD));                            \
            even += TERMS(real, k), odd += TERMS(real, k + WIDTH);                                          \
        }                                                                                                   \
        __builtin_prefetch((const void *)((uintptr_t)(x + k) + READ_AHEAD));                                \
        if (k + WIDTH <= atoms) odd += TERMS(real, k);                                                      \
        even += odd;                                                                                        \
        typedef real half __attribute__((vector_size(16)));                                                 \
        const union { real##s all; half halves[2]; } parts = {even};                                        \
        const half sums = parts.halves[0] + parts.halves[1];                                                \
        if (WIDTH == 4) return sums[0] + sums[1];                                                           \
        return (sums[0] + sums[WIDTH / 4]) + (sums[1] + sums[WIDTH / 2 - 1]);                               \
    }                                                                                                       \
                                                                                                            \
    /* The target network's distribution of a row's chosen action, or NULL if a NaN prevents the choice. */ \
    FASTRL_INLINE const real *chosen_##real(const Distributions *job, intptr_t row, const real *support) {  \
        const intptr_t atoms = job->atoms, first = row * job->step.actions;                                 \
        const uint8_t *legal = job->step.legal;                                                             \
        intptr_t at = first, last = first + job->step.actions - 1;                                          \
        while (legal && !legal[at] && at < last) at++;                                                      \
        intptr_t chosen = at;                                                                               \
        real best = -INFINITY;                                                                              \
        int broken = 0;                                                                                     \
        for (; at <= last; at++) {                                                                          \
            if (legal && !legal[at]) continue;                                                              \
            const real q = total_##real(atoms, (const real *)job->step.chooser + at * atoms, support);      \
            broken |= q != q;                                                                               \
            chosen += (at - chosen) & -(intptr_t)(q > best);                                                \
            best = q > best ? q : best;                                                                     \
        }                                                                                                   \
        return broken ? NULL : (const real *)job->step.target + chosen * atoms;                             \
    }                                                                                                       \
                                                                                                            \
    FASTRL_INLINE void fill_##real(intptr_t atoms, real value, real *out) {                                 \
        for (intptr_t k = 0; k < atoms; k++) out[k] = value;                                                \
    }                                                                                                       \
                                                                                                            \
    FASTRL_INLINE void quantiles_##real(const Distributions *job, intptr_t start, intptr_t stop) {          \
        const Targets *step = &job->step;                                                                   \
        const real *rewards = step->rewards, *gammas = step->gammas;                                        \
        for (intptr_t row = start, atoms = job->atoms; row < stop; row++) {                                 \
            const real reward = rewards[row], gamma = gammas ? gammas[row] : (real)step->gamma;             \
            const real *next = step->terminated[row] ? NULL : chosen_##real(job, row, NULL);                \
            real *restrict out = (real *)step->out + row * atoms;                                           \
            if (!next) fill_##real(atoms, step->terminated[row] ? reward : NAN, out);                       \
            else for (intptr_t k = 0; k < atoms; k++) out[k] = reward + gamma * next[k];                    \
        }                                                                                                   \
    }                                                                                                       \
                                                                                                            \
    /* The inverse of the distance between atoms if they are evenly spaced, to rounding, and otherwise 0. */ \
    FASTRL_INLINE real density_##real(intptr_t atoms, const real *z) {                                      \
        const double span = (double)z[atoms - 1] - z[0], gap = span / (atoms - 1);                          \
        int even = atoms < 1 << 20 && span < FLT_MAX && gap > FLT_MIN;                                      \
        for (intptr_t k = 0; k < atoms; k++) even &= fabs(z[k] - (z[0] + k * gap)) <= 4 * epsilon * span;   \
        return even ? 1 / gap : 0;                                                                          \
    }                                                                                                       \
                                                                                                            \
    /* For each of the first `count` atoms, the atom below its target and the share of the one above. */    \
    FASTRL_INLINE void locate_##real(intptr_t count, intptr_t atoms, const real *z, real density,           \
                                     real reward, real gamma, int32_t *restrict below,                      \
                                     real *restrict share) {                                                \
        const real low = z[0], high = z[atoms - 1], top = atoms - 1;                                        \
        for (intptr_t k = 0; density && k < count; k++) {                                                   \
            real place = (reward + gamma * z[k] - low) * density;                                           \
            place = place > 0 ? place : 0, place = place < top ? place : top;                               \
            below[k] = place, share[k] = place - below[k];                                                  \
        }                                                                                                   \
        for (intptr_t k = 0, at = 0; !density && k < count; k++) {                                          \
            real value = reward + gamma * z[k];                                                             \
            value = value > low ? value : low, value = value < high ? value : high;                         \
            while (at < atoms - 2 && value >= z[at + 1]) at++;                                              \
            below[k] = at, share[k] = (value - z[at]) / (z[at + 1] - z[at]);                                \
        }                                                                                                   \
    }                                                                                                       \
                                                                                                            \
    FASTRL_INLINE void categorical_##real(const Distributions *job, intptr_t start, intptr_t stop) {        \
        const Targets *step = &job->step;                                                                   \
        const intptr_t atoms = job->atoms;                                                                  \
        const real *rewards = step->rewards, *gammas = step->gammas, *z = job->support, certain = 1;        \
        if (!z) __builtin_unreachable();                                                                    \
        const real density = density_##real(atoms, z);                                                      \
        /* A pair is what stays at an atom and what rises to the next, so no sum waits for its neighbour. */ \
        typedef real Pair __attribute__((vector_size(2 * sizeof(real)), aligned(sizeof(real)), may_alias)); \
        real *restrict parts = job->scratch, *restrict sums = parts + 2 * atoms, *share = sums + 2 * atoms; \
        int32_t *below = (int32_t *)(share + atoms);                                                        \
        for (intptr_t row = start; row < stop; row++) {                                                     \
            const int ended = step->terminated[row];                                                        \
            const real reward = rewards[row], gamma = ended ? 0 : gammas ? gammas[row] : (real)step->gamma; \
            const real *probs = ended ? &certain : chosen_##real(job, row, z);                              \
            const intptr_t count = ended ? 1 : atoms;                                                       \
            real *restrict out = (real *)step->out + row * atoms;                                           \
            if (!probs || reward != reward) {                                                               \
                fill_##real(atoms, NAN, out);                                                               \
                continue;                                                                                   \
            }                                                                                               \
            locate_##real(count, atoms, z, density, reward, gamma, below, share);                           \
            for (intptr_t k = 0; k < count; k++)                                                            \
                parts[2 * k + 1] = probs[k] * share[k], parts[2 * k] = probs[k] - parts[2 * k + 1];         \
            fill_##real(2 * atoms, 0, sums);                                                                \
            _Pragma("GCC unroll 4") for (intptr_t k = 0; k < count; k++)                                    \
                ((Pair *)sums)[below[k]] += ((const Pair *)parts)[k];                                       \
            out[0] = sums[0];                                                                               \
            for (intptr_t k = 1; k < atoms; k++) out[k] = sums[2 * k] + sums[2 * k - 1];                    \
        }                                                                                                   \
    }

/* One vector of a sum's terms. It is no function, since the baseline cannot return such a vector. */
#define TERMS(real, k)                                            \
    ({                                                            \
        real##s terms = *(const real##s *)(x + (k));              \
        if (support) terms *= *(const real##s *)(support + (k));  \
        terms;                                                    \
    })

DEFINE_DISTRIBUTIONS(float, int32_t, FLT_EPSILON)
DEFINE_DISTRIBUTIONS(double, int64_t, DBL_EPSILON)

#define DISTRIBUTIONS_VARIANT(level, target)                                                              \
    target static void distributions_##level(const Distributions *job, int wide, intptr_t start,          \
                                             intptr_t stop) {                                             \
        if (job->support) wide ? categorical_double(job, start, stop) : categorical_float(job, start, stop); \
        else wide ? quantiles_double(job, start, stop) : quantiles_float(job, start, stop);               \
    }

DISTRIBUTIONS_VARIANT(baseline, )
#ifdef FASTRL_X86
DISTRIBUTIONS_VARIANT(avx2, FASTRL_TARGET_AVX2)
#endif

/* Fills the rows [start, stop). `actions` and `atoms` are positive. */
static inline void distributions_run(int level, const Distributions *job, int wide, intptr_t start,
                                     intptr_t stop) {
    static void (*const variants[])(const Distributions *, int, intptr_t, intptr_t) = FASTRL_BY_LEVEL(
        distributions_baseline, distributions_baseline, distributions_avx2, distributions_avx2);
    variants[level](job, wide, start, stop);
}

#endif
