/* One level of a sum tree's descent, for a vector of draws at a time. Every variant gives the same result. */
#ifndef FASTRL_DESCENT_H
#define FASTRL_DESCENT_H

#include <stdint.h>
#include <string.h>

#include "simd/cpu.h"

enum { FAN = 8, MOST_LANES = 4 }; /* the children of a node fill one cache line */

#define CHILD(lane, k) weights[nodes[lane] * FAN + k]
#define CHILDREN_2(k) (Reals){CHILD(0, k), CHILD(1, k)}
#define CHILDREN_4(k) (Reals){CHILD(0, k), CHILD(1, k), CHILD(2, k), CHILD(3, k)}

/* Moves on by `span` nodes where the mass lies beyond the `left` half, with no branch to mispredict. A half
 * that weighs nothing is never entered, even where rounding left the mass at or past the end. */
#define HALVE(left, right, span) \
    (beyond = (mass >= (left)) & ((right) > 0), mass -= (Reals)((Mask)(left) & beyond), node += beyond & span)
#define CHOSEN(left, right) (Reals)(((Mask)(left) & ~beyond) | ((Mask)(right) & beyond))

#define DEFINE_DESCENT(level, target, lanes)                                                       \
    target static void descend_##level(const double *weights, const double *below, double *masses, \
                                       int64_t *nodes, intptr_t count) {                           \
        typedef double Reals __attribute__((vector_size(8 * lanes)));                              \
        typedef int64_t Mask __attribute__((vector_size(8 * lanes)));                              \
        for (; count > 0; count -= lanes, masses += lanes, nodes += lanes) {                       \
            Reals w[FAN], mass;                                                                    \
            Mask node, beyond;                                                                     \
            memcpy(&mass, masses, sizeof mass), memcpy(&node, nodes, sizeof node);                 \
            for (int k = 0; k < FAN; k++) w[k] = CHILDREN_##lanes(k);                              \
            node *= FAN;                                                                           \
            HALVE((w[0] + w[1]) + (w[2] + w[3]), (w[4] + w[5]) + (w[6] + w[7]), 4);                \
            for (int k = 0; k < 4; k++) w[k] = CHOSEN(w[k], w[k + 4]);                             \
            HALVE(w[0] + w[1], w[2] + w[3], 2);                                                    \
            for (int k = 0; k < 2; k++) w[k] = CHOSEN(w[k], w[k + 2]);                             \
            HALVE(w[0], w[1], 1);                                                                  \
            memcpy(masses, &mass, sizeof mass), memcpy(nodes, &node, sizeof node);                 \
            for (int lane = 0; below && lane < lanes; lane++)                                      \
                __builtin_prefetch(below + node[lane] * FAN, 0, 2);                                \
        }                                                                                          \
    }

DEFINE_DESCENT(baseline, , 2)
#ifdef FASTRL_X86
DEFINE_DESCENT(avx2, FASTRL_TARGET_AVX2, 4)
#endif

/* Replaces each of `nodes` by the child, among `weights`, in which its mass lies, and the mass by what is
 * left of it. `below` is the next level, to be prefetched, or NULL. */
static inline void descend(int level, const double *weights, const double *below, double *masses,
                           int64_t *nodes, intptr_t count) {
    static void (*const variants[])(const double *, const double *, double *, int64_t *, intptr_t) =
        FASTRL_BY_LEVEL(descend_baseline, descend_baseline, descend_avx2, descend_avx2);
    const intptr_t rest = count % MOST_LANES, whole = count - rest;
    variants[level](weights, below, masses, nodes, whole);
    if (!rest) return;
    double last_masses[MOST_LANES] = {0};
    int64_t last_nodes[MOST_LANES] = {0};
    for (intptr_t i = 0; i < rest; i++) last_masses[i] = masses[whole + i], last_nodes[i] = nodes[whole + i];
    variants[level](weights, below, last_masses, last_nodes, MOST_LANES);
    for (intptr_t i = 0; i < rest; i++) masses[whole + i] = last_masses[i], nodes[whole + i] = last_nodes[i];
}

#endif
