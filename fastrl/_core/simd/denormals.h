/* Arithmetic on denormal numbers is many times slower on most CPUs, and Adam's moments decay into them.
 * `flush_denormals` makes this thread treat them as 0, and returns the earlier mode for `set_float_mode`. */
#ifndef FASTRL_DENORMALS_H
#define FASTRL_DENORMALS_H

#include <stdint.h>

#include "cpu.h"

#if defined(FASTRL_X86)
#include <xmmintrin.h>

#define FLUSH_DENORMALS 0x8040
FASTRL_INLINE void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
FASTRL_INLINE uint64_t float_mode(void) { return _mm_getcsr(); }
#elif defined(FASTRL_ARM)
#define FLUSH_DENORMALS (1 << 24)
FASTRL_INLINE void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

FASTRL_INLINE uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
#else
#define FLUSH_DENORMALS 0
FASTRL_INLINE void set_float_mode(uint64_t mode) { (void)mode; }
FASTRL_INLINE uint64_t float_mode(void) { return 0; }
#endif

FASTRL_INLINE uint64_t flush_denormals(void) {
    const uint64_t mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    return mode;
}

#endif
