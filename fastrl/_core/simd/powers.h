/* Many numbers to one power, in loops that the compiler vectorises. The C library's pow takes five times as
 * long, and its last bit depends on the CPU. */
#ifndef FASTRL_POWERS_H
#define FASTRL_POWERS_H

#include <stdint.h>
#include <string.h>

#include "simd/cpu.h"

#define LN2 0.6931471805599453

FASTRL_INLINE uint64_t bits_of(double x) {
    uint64_t bits;
    return memcpy(&bits, &x, sizeof bits), bits;
}

FASTRL_INLINE double from_bits(uint64_t bits) {
    double x;
    return memcpy(&x, &bits, sizeof x), x;
}

/* With x = m 2^k and m within a factor of sqrt(2) of 1, ln m is twice the series of artanh((m - 1)/(m + 1)).
 * The factor 2^64 makes a subnormal x a normal one. */
FASTRL_INLINE double binary_log(double x) {
    const uint64_t bits = bits_of(x * 0x1p64);
    const uint64_t k = (bits + bits_of(1) - bits_of(0.7071067811865476)) >> 52;
    const double m = from_bits(bits - (k << 52) + bits_of(1));
    const double s = (m - 1) / (m + 1), s2 = s * s, s4 = s2 * s2;
    const double even = 1 + s4 * (1. / 5 + s4 * (1. / 9 + s4 * (1. / 13 + s4 * (1. / 17))));
    const double odd = 1. / 3 + s4 * (1. / 7 + s4 * (1. / 11 + s4 * (1. / 15 + s4 * (1. / 19))));
    return (from_bits(k | bits_of(0x1p52)) - (0x1p52 + 1023 + 64)) + 2 / LN2 * s * (even + s2 * odd);
}

/* With y = n + t / ln 2 and n the nearest integer, 2^y is 2^n times the series of e^t. */
FASTRL_INLINE double binary_exp(double y) {
    const double shifted = y + 0x1.8p52, t = (y - (shifted - 0x1.8p52)) * LN2, t2 = t * t;
    const double even = 1. / 2 + t2 * (1. / 24 + t2 * (1. / 720 + t2 * (1. / 40320 + t2 * (1. / 3628800 +
                        t2 * (1. / 479001600)))));
    const double odd = 1. / 6 + t2 * (1. / 120 + t2 * (1. / 5040 + t2 * (1. / 362880 +
                       t2 * (1. / 39916800))));
    return (1 + (t + t2 * (even + t * odd))) * from_bits((bits_of(shifted) + 1023 + 64) << 52) * 0x1p-64;
}

#define LOG_OF_ZERO -2000 /* below that of every positive double */
#define DEFINE_POWERS(level, target)                                                                         \
    target static void powers_##level(double *xs, intptr_t count, double exponent) {                         \
        for (intptr_t i = 0; i < count; i++) xs[i] = xs[i] > 0 ? exponent * binary_log(xs[i]) : LOG_OF_ZERO; \
        for (intptr_t i = 0; i < count; i++) xs[i] = xs[i] > LOG_OF_ZERO ? binary_exp(xs[i]) : 0;            \
    }

DEFINE_POWERS(baseline, )
#ifdef FASTRL_X86
DEFINE_POWERS(avx2, FASTRL_TARGET_AVX2)
#endif

/* Raises numbers in [0, 2^900] to an exponent in [0, 1], in place. The relative error is a few roundings
 * of the result's logarithm: about 1e-15 near 1, and at most 1e-12 where the result is not subnormal. */
static inline void raise_to_power(int level, double *xs, intptr_t count, double exponent) {
    static void (*const variants[])(double *, intptr_t, double) =
        FASTRL_BY_LEVEL(powers_baseline, powers_baseline, powers_avx2, powers_avx2);
    if (exponent == 0)
        for (intptr_t i = 0; i < count; i++) xs[i] = 1;
    else if (exponent != 1)
        variants[level](xs, count, exponent);
}

#endif
