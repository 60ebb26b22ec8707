/* The arithmetic of the distance kernels on values that stay in registers, which gives the peak rate of its
 * instructions. Compiled once for each level. */
#include "simd/lanes.h"

#ifndef CHAINS
#define CHAINS 10 /* independent ones, to hide every latency */

/* The compiler must take `v` to have changed, and so keeps each operation. */
#if defined(FASTRL_X86)
#define OPAQUE_VECTOR(v) __asm__ volatile("" : "+v"(v))
#elif defined(FASTRL_ARM)
#define OPAQUE_VECTOR(v) __asm__ volatile("" : "+w"(v))
#else
#define OPAQUE_VECTOR(v) __asm__ volatile("" : "+g"(v))
#endif
#define EACH_CHAIN _Pragma("GCC unroll 16") for (int k = 0; k < CHAINS; k++)
#endif

#undef OPAQUE_WORDS
#if LANES == 1
#define OPAQUE_WORDS(v) __asm__ volatile("" : "+r"(v))
#else
#define OPAQUE_WORDS OPAQUE_VECTOR
#endif

static TARGET void AT_LEVEL(compare_words)(int64_t words) {
    Words differ[CHAINS], x = words_all(1), y = words_all(2);
    EACH_CHAIN differ[k] = words_all(k);
    for (; words > 0; words -= CHAINS * LANES) EACH_CHAIN {
            OPAQUE_WORDS(x);
            differ[k] = words_or_xor(differ[k], x, y);
            OPAQUE_WORDS(differ[k]);
        }
}

/* Eight operations for a cell, as for steps of two values with the squared cost. */
static TARGET void AT_LEVEL(warp_cells)(int64_t cells) {
    Reals values[CHAINS], one = reals_all(1);
    OPAQUE_VECTOR(one);
    EACH_CHAIN values[k] = one;
    for (; cells > 0; cells -= CHAINS * LANES) {
#pragma GCC unroll 2
        for (int twice = 0; twice < 2; twice++) {
            EACH_CHAIN values[k] = values[k] - one;
            EACH_CHAIN values[k] = values[k] * one;
            EACH_CHAIN values[k] = reals_min_aside(values[k], one);
            EACH_CHAIN values[k] = values[k] + one;
        }
        EACH_CHAIN OPAQUE_VECTOR(values[k]);
    }
}
