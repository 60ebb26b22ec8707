/* Writes the observation rows and the mask of up to 64 wavelengths on one candidate path. */
#ifndef FASTRL_RWA_H
#define FASTRL_RWA_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "cpu.h"

/* A row is: fits, hops, congestion, utilization, usage, neighbours. */
enum { RWA_FEATURES = 6 };

/* Keeps the compiler from unrolling or vectorising a loop of a few hops, or dropping one of prefetches. */
#define rwa_barrier() __asm__ volatile("")

typedef struct {
    uint64_t fits;         /* a bit for each wavelength */
    int width;             /* how many wavelengths */
    float congestion;
    float per_link;        /* 1 / links */
    float utilization;
    const int16_t *usage;  /* for each wavelength, the links on which it is busy */
    const int16_t *free_degree; /* (nodes, stride): links at each node on which each wavelength is free */
    ptrdiff_t stride;      /* 64 values can be read from `usage` and at each node, whatever the width */
    int source, hops;
    const uint16_t *heads; /* the nodes after the source */
} Candidate;

typedef void (*WriteRows)(const Candidate *path, float *rows, uint8_t *mask);

/* Each hop counts the other links at both of its ends. A simple path's sum is below 2^16. */
FASTRL_INLINE void rwa_neighbours(const Candidate *path, uint16_t *restrict sums) {
    const int16_t *first = path->free_degree + path->source * path->stride;
    const int16_t *last = path->free_degree + path->heads[path->hops - 1] * path->stride;
    for (int i = 0; i < 64; i++) sums[i] = first[i] + last[i] - 2 * path->hops;
    for (int hop = 0; hop < path->hops - 1; hop++) {
        const int16_t *inner = path->free_degree + path->heads[hop] * path->stride;
        for (int i = 0; i < 64; i++) sums[i] += 2 * inner[i];
        rwa_barrier();
    }
}

FASTRL_INLINE void rwa_write_legal(const Candidate *path, float *restrict rows, uint8_t *restrict mask) {
    memset(rows, 0, path->width * RWA_FEATURES * sizeof(float));
    memset(mask, 0, path->width);
    if (!path->fits) return;
    uint16_t sums[64];
    const float common[4] = {1, path->hops, path->congestion, path->utilization};
    rwa_neighbours(path, sums);
    for (uint64_t bits = path->fits; bits; bits &= bits - 1) {
        size_t i = __builtin_ctzll(bits);
        float *row = rows + i * RWA_FEATURES;
        memcpy(row, common, sizeof common);
        row[4] = path->usage[i] * path->per_link;
        row[5] = sums[i];
        mask[i] = 1;
    }
}

static void rwa_rows_scalar(const Candidate *path, float *rows, uint8_t *mask) {
    rwa_write_legal(path, rows, mask);
}

#ifdef FASTRL_X86
#include <immintrin.h>

FASTRL_TARGET_AVX2 static void rwa_rows_avx2(const Candidate *path, float *rows, uint8_t *mask) {
    rwa_write_legal(path, rows, mask);
}

/* Writes every row once, with no branch on what fits. A row is three pairs of floats, so eight rows are
 * three vectors, each a permutation of the eight (usage, neighbours) pairs and the two common ones. */
FASTRL_TARGET_AVX512 static void rwa_rows_avx512(const Candidate *path, float *rows, uint8_t *mask) {
    const __m512i zip = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i order[3] = {_mm512_setr_epi64(8, 9, 0, 8, 9, 1, 8, 9),
                              _mm512_setr_epi64(2, 8, 9, 3, 8, 9, 4, 8),
                              _mm512_setr_epi64(9, 5, 8, 9, 6, 8, 9, 7)};
    const __m512i bit[3] = {_mm512_setr_epi64(1, 1, 1, 2, 2, 2, 4, 4),
                            _mm512_setr_epi64(4, 8, 8, 8, 16, 16, 16, 32),
                            _mm512_setr_epi64(32, 32, 64, 64, 64, 128, 128, 128)};
    const __m128 shared = _mm_setr_ps(1, path->hops, path->congestion, path->utilization);
    const __m512d common = _mm512_castps_pd(_mm512_castps128_ps512(shared));
    const __m256 per_link = _mm256_set1_ps(path->per_link);
    const int16_t *usages = path->usage;
    const int width = path->width;
    __m512i fits = _mm512_set1_epi64(path->fits);
    uint16_t sums[64];
    rwa_neighbours(path, sums);
    _mm512_mask_storeu_epi8(mask, _bzhi_u64(~0ULL, width), _mm512_maskz_set1_epi8(path->fits, 1));
    for (int i = 0; i < width; i += 8, fits = _mm512_srli_epi64(fits, 8)) {
        __m256 usage = _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128((void *)(usages + i))));
        __m256 sum = _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm_loadu_si128((void *)(sums + i))));
        __m512d own = _mm512_castps_pd(_mm512_permutex2var_ps(
            _mm512_castps256_ps512(_mm256_mul_ps(usage, per_link)), zip, _mm512_castps256_ps512(sum)));
        for (int part = 0; part < 3; part++) {
            __mmask8 fitting = _mm512_test_epi64_mask(fits, bit[part]);
            __m512d pairs = _mm512_maskz_permutex2var_pd(fitting, own, order[part], common);
            int left = 3 * (width - i) - 8 * part;
            if (left >= 8)
                _mm512_storeu_pd(rows + i * RWA_FEATURES + 16 * part, pairs);
            else if (left > 0)
                _mm512_mask_storeu_pd(rows + i * RWA_FEATURES + 16 * part, _bzhi_u32(255, left), pairs);
        }
    }
}
#endif

static const WriteRows rwa_rows[FASTRL_LEVELS] =
    FASTRL_BY_LEVEL(rwa_rows_scalar, rwa_rows_scalar, rwa_rows_avx2, rwa_rows_avx512);

#endif
