/* The SIMD levels, and the one place that asks the CPU which of them it runs.
 *
 * A kernel has one variant for each level, marked with that level's target attribute, and a table built
 * by FASTRL_BY_LEVEL that the caller indexes with simd_level() from cpu.pxd. */
#ifndef FASTRL_CPU_H
#define FASTRL_CPU_H

enum { FASTRL_SCALAR, FASTRL_NEON, FASTRL_AVX2, FASTRL_AVX512, FASTRL_LEVELS };

#define FASTRL_INLINE static inline __attribute__((always_inline))

#if defined(__x86_64__)
#define FASTRL_X86 1
#define FASTRL_TARGET_AVX2 __attribute__((target("avx2,fma,bmi,bmi2,popcnt")))
#define FASTRL_TARGET_AVX512 \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,bmi,bmi2,popcnt")))
/* Not part of the AVX-512 level, which Skylake runs too: ask fastrl_has_vpopcnt() before calling. */
#define FASTRL_TARGET_VPOPCNT \
    __attribute__((target("avx512vpopcntdq,avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,bmi,bmi2,popcnt")))
#define FASTRL_BY_LEVEL(scalar, neon, avx2, avx512) {scalar, scalar, avx2, avx512}

/* __builtin_cpu_supports reads CPUID, and XGETBV for whether the system saves the wide registers. */
static inline int fastrl_cpu_supports(int level) {
    __builtin_cpu_init();
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
               __builtin_cpu_supports("popcnt");
    int avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                 __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return level == FASTRL_SCALAR || (level == FASTRL_AVX2 && avx2) || (level == FASTRL_AVX512 && avx512);
}

static inline int fastrl_has_vpopcnt(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx512vpopcntdq");
}

#elif defined(__aarch64__)
#define FASTRL_ARM 1
#define FASTRL_BY_LEVEL(scalar, neon, avx2, avx512) {scalar, neon, scalar, scalar}
static inline int fastrl_cpu_supports(int level) { return level == FASTRL_SCALAR || level == FASTRL_NEON; }

#else
#define FASTRL_BY_LEVEL(scalar, neon, avx2, avx512) {scalar, scalar, scalar, scalar}
static inline int fastrl_cpu_supports(int level) { return level == FASTRL_SCALAR; }
#endif

#if defined(__clang__)
#define FASTRL_COMPILER __VERSION__
#else
#define FASTRL_COMPILER "GCC " __VERSION__
#endif

#endif
