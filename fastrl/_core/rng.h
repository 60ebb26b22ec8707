/* xoshiro256++ (Blackman and Vigna, 2021). Its whole state is four words, so that a kernel draws without
 * a call or a lock and a checkpoint stores it as plain numbers. checks.seed_words fills it. */
#ifndef FASTRL_RNG_H
#define FASTRL_RNG_H

#include <stdint.h>

typedef struct {
    uint64_t words[4];
} Rng;

static inline uint64_t rng_rotate(uint64_t x, int bits) { return x << bits | x >> (64 - bits); }

static inline uint64_t rng_next(Rng *rng) {
    uint64_t a = rng->words[0], b = rng->words[1], c = rng->words[2] ^ a, d = rng->words[3] ^ b;
    uint64_t result = rng_rotate(a + rng->words[3], 23) + a;
    rng->words[0] = a ^ d;
    rng->words[1] = b ^ c;
    rng->words[2] = c ^ b << 17;
    rng->words[3] = rng_rotate(d, 45);
    return result;
}

/* Uniform on [0, n), for n > 0. The bias, at most n / 2^64, is far below anything measurable. */
static inline uint64_t rng_below(Rng *rng, uint64_t n) {
    return (uint64_t)((unsigned __int128)rng_next(rng) * n >> 64);
}

/* Uniform on [0, 1). */
static inline double rng_uniform(Rng *rng) { return (double)(int64_t)(rng_next(rng) >> 11) * 0x1p-53; }

#endif
