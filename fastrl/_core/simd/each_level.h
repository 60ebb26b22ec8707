/* Compiles the header that EACH_LEVEL names once for every level of this architecture. That header includes
 * lanes.h or floats.h, and names its functions with AT_LEVEL. */
#include "cpu.h"

#define LANES_LEVEL LANES_SCALAR
#include EACH_LEVEL
#undef LANES_LEVEL
#if defined(FASTRL_X86)
#define LANES_LEVEL LANES_AVX2
#include EACH_LEVEL
#undef LANES_LEVEL
#define LANES_LEVEL LANES_AVX512
#include EACH_LEVEL
#elif defined(FASTRL_ARM)
#define LANES_LEVEL LANES_NEON
#include EACH_LEVEL
#endif
#undef LANES_LEVEL
#undef EACH_LEVEL

/* The variant of AT_LEVEL(name) for a level that is known only at run time. */
#define VARIANT(name, level)                                                                      \
    ((__typeof__(&name##_scalar) const[])FASTRL_BY_LEVEL(name##_scalar, name##_neon, name##_avx2, \
                                                         name##_avx512))[level]
