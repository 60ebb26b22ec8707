/* The distance kernels at each SIMD level, and the choice among them. */
#ifndef FASTRL_DISTANCE_DISPATCH_H
#define FASTRL_DISTANCE_DISPATCH_H

#define EACH_LEVEL "distance/one_level.h"
#include "simd/each_level.h"

typedef struct {
    int64_t (*hamming_pair)(const void*, const void*, ptrdiff_t, ptrdiff_t);
    void (*collect_bytes)(const uint8_t*, ptrdiff_t, ByteSet*);
    void (*pack_planes)(const uint8_t*, ptrdiff_t, ptrdiff_t, const ByteSet*, ptrdiff_t, ptrdiff_t,
                        uint64_t*);
    int (*sweep_diagonals)(Sweep*, ptrdiff_t, ptrdiff_t);
    void (*dtw_tile_reals)(const Rule*, const Packed*, const Packed*, Tile*, double*);
    void (*dtw_tile_symbols)(const Rule*, const Packed*, const Packed*, Tile*, double*);
    void (*hamming_tile)(const Packed*, const Packed*, Tile*);
} Kernels;

#define KERNELS(level, counting_level, hamming_tile)                                               \
    (Kernels) {                                                                                    \
        hamming_pair_##level, collect_bytes_##level, pack_planes_##level, sweep_diagonals_##level, \
            dtw_tile_reals_##level, dtw_tile_symbols_##counting_level, hamming_tile##_##level      \
    }

static inline Kernels kernels_at(int level) {
#if defined(FASTRL_X86)
    if (level == FASTRL_AVX512 && fastrl_has_vpopcnt()) return KERNELS(avx512, avx512, hamming_tile);
    if (level == FASTRL_AVX512) return KERNELS(avx512, avx2, hamming_tile_by_adders);
    if (level == FASTRL_AVX2) return KERNELS(avx2, avx2, hamming_tile_by_adders);
#elif defined(FASTRL_ARM)
    if (level == FASTRL_NEON) return KERNELS(neon, neon, hamming_tile);
#endif
    return KERNELS(scalar, scalar, hamming_tile_by_adders);
}

#endif
