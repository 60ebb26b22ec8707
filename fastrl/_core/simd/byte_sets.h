/* Which of 64 bytes belong to a set: bit k of the result answers for byte k. */
#ifndef FASTRL_BYTE_SETS_H
#define FASTRL_BYTE_SETS_H

#include <stdint.h>

#include "cpu.h"

/* 256 bits, laid out for byte shuffles: a value's top bit picks the half, its low nibble the byte, and the
 * rest the bit. Each half is repeated to fill the widest vector. */
typedef struct {
    uint8_t halves[2][64];
} __attribute__((aligned(64))) ByteSet;

FASTRL_INLINE int byte_set_has(const ByteSet* set, uint8_t value) {
    return (set->halves[value >> 7][value & 15] >> ((value >> 4) & 7)) & 1;
}

FASTRL_INLINE void byte_set_add(ByteSet* set, uint8_t value) {
    if (byte_set_has(set, value)) return;
    for (int slot = value & 15; slot < 64; slot += 16)
        set->halves[value >> 7][slot] |= 1 << ((value >> 4) & 7);
}

FASTRL_INLINE uint64_t bytes_in_set_scalar(const uint8_t* bytes, const ByteSet* set) {
    uint64_t found = 0;
    for (int k = 0; k < 64; k++) found |= (uint64_t)byte_set_has(set, bytes[k]) << k;
    return found;
}

#define EACH_BIT_OF_A_BYTE 0x8040201008040201u

#if defined(FASTRL_X86)
#include <immintrin.h>

/* A shuffle gives zero where the index has its top bit set, so each half of the set answers for its own
 * values. */
FASTRL_INLINE FASTRL_TARGET_AVX2 uint64_t bytes_in_set_avx2(const uint8_t* bytes, const ByteSet* set) {
    __m256i low = _mm256_loadu_si256((const __m256i*)set->halves[0]);
    __m256i high = _mm256_loadu_si256((const __m256i*)set->halves[1]);
    uint64_t found = 0;
    for (int half = 0; half < 2; half++) {
        __m256i v = _mm256_loadu_si256((const __m256i*)bytes + half);
        __m256i slots = _mm256_shuffle_epi8(low, v) | _mm256_shuffle_epi8(high, v ^ _mm256_set1_epi8(-128));
        __m256i bit = _mm256_shuffle_epi8(_mm256_set1_epi64x(EACH_BIT_OF_A_BYTE),
                                          _mm256_srli_epi16(v, 4) & _mm256_set1_epi8(7));
        found |= (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(slots & bit, bit)) << 32 * half;
    }
    return found;
}

FASTRL_INLINE FASTRL_TARGET_AVX512 uint64_t bytes_in_set_avx512(const uint8_t* bytes, const ByteSet* set) {
    __m512i low = _mm512_loadu_si512(set->halves[0]);
    __m512i high = _mm512_loadu_si512(set->halves[1]);
    __m512i v = _mm512_loadu_si512(bytes);
    __m512i slots = _mm512_shuffle_epi8(low, v) | _mm512_shuffle_epi8(high, v ^ _mm512_set1_epi8(-128));
    __m512i bit = _mm512_shuffle_epi8(_mm512_set1_epi64(EACH_BIT_OF_A_BYTE),
                                      _mm512_srli_epi16(v, 4) & _mm512_set1_epi8(7));
    return _mm512_test_epi8_mask(slots, bit);
}

#elif defined(FASTRL_ARM)
#include <arm_neon.h>

FASTRL_INLINE uint64_t bytes_in_set_neon(const uint8_t* bytes, const ByteSet* set) {
    const uint8x16x2_t table = {{vld1q_u8(set->halves[0]), vld1q_u8(set->halves[1])}};
    const uint8x16_t each_bit = vreinterpretq_u8_u64(vdupq_n_u64(EACH_BIT_OF_A_BYTE));
    uint8x16_t found[4];
    for (int quarter = 0; quarter < 4; quarter++) {
        uint8x16_t v = vld1q_u8(bytes + 16 * quarter);
        uint8x16_t slots = vqtbl2q_u8(table, vsliq_n_u8(v, vshrq_n_u8(v, 7), 4));
        found[quarter] = vtstq_u8(slots, vqtbl1q_u8(each_bit, vshrq_n_u8(v, 4))) & each_bit;
    }
    uint8x16_t sums = vpaddq_u8(vpaddq_u8(found[0], found[1]), vpaddq_u8(found[2], found[3]));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}
#endif

#endif
