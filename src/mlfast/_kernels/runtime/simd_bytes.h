/* Vectors of bytes, and moves between halves of 64-bit words. simd_bytes.pxd describes
 * each one. */
#ifndef MLFAST_SIMD_BYTES_H
#define MLFAST_SIMD_BYTES_H

#include <string.h>

#include "simd.h"

#define BYTE_LANES (4 * LANES)
typedef int8_t vbyte __attribute__((vector_size(BYTE_LANES)));
typedef uint8_t vunsigned_byte __attribute__((vector_size(BYTE_LANES)));
MOVES(bytes, vbyte, int8_t)

SIMD vbyte equal_bytes(vbyte a, vbyte b) { return (vbyte)(a == b); }
SIMD vbyte below_bytes(vbyte a, vbyte b) { return (vbyte)(a < b); }
SIMD vbyte choose_bytes(vbyte c, vbyte yes, vbyte no) {
#if SIMD_AVX2
    return (vbyte)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, (__m256i)c);
#else
    return CHOOSE(c, yes, no);
#endif
}

SIMD uint64_t byte_mask(vbyte v) {
#if SIMD_AVX512
    return _mm512_movepi8_mask((__m512i)v);
#elif defined(X86)
    return (uint32_t)X86(movemask_epi8)((x86_ints)v);
#elif SIMD_NEON
    uint8x16_t bits = (uint8x16_t)(v & (vbyte){1, 2, 4, 8, 16, 32, 64, -128,
                                               1, 2, 4, 8, 16, 32, 64, -128});
    return vaddv_u8(vget_low_u8(bits)) | (uint64_t)vaddv_u8(vget_high_u8(bits)) << 8;
#else
    uint64_t mask = 0;
    EACH_LANE(BYTE_LANES) mask |= (uint64_t)(v[lane] < 0) << lane;
    return mask;
#endif
}

#if SIMD_AVX512
#define SIXTEEN_BYTES(p) _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)(p)))
#elif SIMD_AVX2
#define SIXTEEN_BYTES(p) _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(p)))
#endif

SIMD vbyte in_set(vbyte codes, const uint32_t *set) {
    vunsigned_byte numbers = (vunsigned_byte)codes;
#if SIMD_AVX512 || SIMD_AVX2
#define LOOK_UP(table, places) (vbyte) X86(shuffle_epi8)(SIXTEEN_BYTES(table), (x86_ints)(places))
    static const uint8_t single_bits[16] = {1, 2, 4, 8, 16, 32, 64, 128};
    vbyte places = (vbyte)((vunsigned)codes >> 3) & 15, bits = LOOK_UP(single_bits, numbers & 7);
    vbyte bytes = choose_bytes((vbyte)(codes < 0), LOOK_UP(set + 4, places), LOOK_UP(set, places));
    return equal_bytes(bytes & bits, bits);
#elif SIMD_NEON
    uint8x16x2_t table = {{vld1q_u8((const uint8_t *)set), vld1q_u8((const uint8_t *)(set + 4))}};
    uint8x16_t bits = vshlq_u8(vdupq_n_u8(1), (int8x16_t)(codes & 7));
    return (vbyte)vtstq_u8(vqtbl2q_u8(table, (uint8x16_t)(numbers >> 3)), bits);
#else
    EACH_LANE(BYTE_LANES) codes[lane] = -(int)(set[numbers[lane] / 32] >> numbers[lane] % 32 & 1);
    return codes;
#endif
}

#define count_long_bits(mask) __builtin_popcountll(mask)
#if SIMD_AVX512 || SIMD_AVX2
#define lowest_long_bit(mask) (int)_tzcnt_u64(mask)
#else
#define lowest_long_bit(mask) __builtin_ctzll((mask) | UINT64_C(1) << 63)
#endif

#define EVEN(i) 2 * i
#define ODD(i) 2 * i + 1
#define FIRST_PAIRS(i) i / 2 + i % 2 * LANES
#define LAST_PAIRS(i) i / 2 + i % 2 * LANES + LANES / 2
#if SIMD_AVX2
/* Loading by halves avoids shuffles across them, which are slow on AMD's processors. */
#define HALVES(p) _mm256_loadu2_m128((const float *)(p) + 8, (const float *)(p))
SIMD vint load_evens(const int32_t *p) { return (vint)_mm256_shuffle_ps(HALVES(p), HALVES(p + 4), 0x88); }
SIMD vint load_odds(const int32_t *p) { return (vint)_mm256_shuffle_ps(HALVES(p), HALVES(p + 4), 0xDD); }
#else
#define PICKED(p, N) __builtin_shufflevector(load_ints(p), load_ints(p + LANES), LANE_LIST(N))
SIMD vint load_evens(const int32_t *p) { return PICKED(p, EVEN); }
SIMD vint load_odds(const int32_t *p) { return PICKED(p, ODD); }
#endif
SIMD void store_paired(int32_t *out, vint a, vint b) {
    store_ints(out, __builtin_shufflevector(a, b, LANE_LIST(FIRST_PAIRS)));
    store_ints(out + LANES, __builtin_shufflevector(a, b, LANE_LIST(LAST_PAIRS)));
}

SIMD vint wrapping_product(vint v, uint32_t factor) { return (vint)((vunsigned)v * factor); }
SIMD vint shift_down(vint v, int shift) { return (vint)((vunsigned)v >> shift); }

SIMD uint64_t next_two_bytes(uint64_t word, int shifts) {
    word >>= shifts ? 16 : 0;
#ifdef __x86_64__
    __asm__("" : "+Q"(word));
#endif
    return word;
}

SIMD uint64_t load_eight(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

#endif
