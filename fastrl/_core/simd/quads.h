/* Vectors of four float32, which the compiler has at every level. */
#ifndef FASTRL_QUADS_H
#define FASTRL_QUADS_H

#include <stdint.h>

#include "cpu.h"

/* The attributes let one lie anywhere among plain floats. */
typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t QuadMask __attribute__((vector_size(16)));

#if defined(__clang__)
#define quad_pick(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define quad_pick(a, b, ...) __builtin_shuffle(a, b, (QuadMask){__VA_ARGS__})
#endif

FASTRL_INLINE void quad_transpose(Quad q[4]) {
    const Quad a = quad_pick(q[0], q[1], 0, 4, 1, 5), b = quad_pick(q[0], q[1], 2, 6, 3, 7);
    const Quad c = quad_pick(q[2], q[3], 0, 4, 1, 5), d = quad_pick(q[2], q[3], 2, 6, 3, 7);
    q[0] = quad_pick(a, c, 0, 1, 4, 5), q[1] = quad_pick(a, c, 2, 3, 6, 7);
    q[2] = quad_pick(b, d, 0, 1, 4, 5), q[3] = quad_pick(b, d, 2, 3, 6, 7);
}

FASTRL_INLINE float quad_sum(Quad q) { return (q[0] + q[2]) + (q[1] + q[3]); }

/* The sum of each of four. */
FASTRL_INLINE Quad quad_sums(const Quad q[4]) {
    const Quad a = quad_pick(q[0], q[1], 0, 4, 1, 5) + quad_pick(q[0], q[1], 2, 6, 3, 7);
    const Quad b = quad_pick(q[2], q[3], 0, 4, 1, 5) + quad_pick(q[2], q[3], 2, 6, 3, 7);
    return quad_pick(a, b, 0, 1, 4, 5) + quad_pick(a, b, 2, 3, 6, 7);
}

FASTRL_INLINE Quad quad_choose(QuadMask first, Quad a, Quad b) {
    return (Quad)((first & (QuadMask)a) | (~first & (QuadMask)b));
}

#endif
