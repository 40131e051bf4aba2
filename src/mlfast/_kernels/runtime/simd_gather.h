/* Vector primitives that fill lanes from scattered memory, and the few others that only
 * trees need. simd_gather.pxd describes each one.
 *
 * Below AVX-512, separate loads are at least as fast as the gather instructions.
 */
#ifndef MLFAST_SIMD_GATHER_H
#define MLFAST_SIMD_GATHER_H

#include <string.h>

#include "simd.h"

#if LANES == 16
#define WIDE_LANE_LIST(N) N(0), N(1), N(2), N(3), N(4), N(5), N(6), N(7)
#elif LANES == 8
#define WIDE_LANE_LIST(N) N(0), N(1), N(2), N(3)
#else
#define WIDE_LANE_LIST(N) N(0), N(1)
#endif

typedef double vpair __attribute__((vector_size(16), aligned(8), may_alias));
typedef double vquad __attribute__((vector_size(32), aligned(8), may_alias));

SIMD int32_t load_word(const uint8_t *bytes) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

SIMD vint pick_words(const uint8_t *bytes, const int32_t *offsets) {
#if SIMD_AVX512
    return (vint)_mm512_i32gather_epi32((__m512i)load_ints(offsets), bytes, 1);
#else
#define WORD_AT(lane) load_word(bytes + offsets[lane])
    return (vint){LANE_LIST(WORD_AT)};
#endif
}

#define VALUE_AT(lane) values[places[lane]]
SIMD vdouble pick_doubles(const double *values, const int32_t *places) {
    return (vdouble){WIDE_LANE_LIST(VALUE_AT)};
}
SIMD vdouble pick_widened(const float *values, const int32_t *places) {
    return __builtin_convertvector((vhalf){WIDE_LANE_LIST(VALUE_AT)}, vdouble);
}

SIMD void pick_pairs(const double *values, const int32_t *places, int32_t mask,
                       vdouble *first, vdouble *second) {
#define PAIR_AT(lane) (values + (uint32_t)(places[lane] & mask))
#if SIMD_AVX512 || SIMD_AVX2
#define TWO_PAIRS(low, high) _mm256_loadu2_m128d(PAIR_AT(high), PAIR_AT(low))
#if SIMD_AVX512
    vdouble even = _mm512_insertf64x4(_mm512_castpd256_pd512(TWO_PAIRS(0, 2)), TWO_PAIRS(4, 6), 1);
    vdouble odd = _mm512_insertf64x4(_mm512_castpd256_pd512(TWO_PAIRS(1, 3)), TWO_PAIRS(5, 7), 1);
#else
    vdouble even = TWO_PAIRS(0, 2), odd = TWO_PAIRS(1, 3);
#endif
    *first = X86(unpacklo_pd)(even, odd);
    *second = X86(unpackhi_pd)(even, odd);
#else
    *first = (vdouble){PAIR_AT(0)[0], PAIR_AT(1)[0]};
    *second = (vdouble){PAIR_AT(0)[1], PAIR_AT(1)[1]};
#endif
}

SIMD vlong load_ints_as_longs(const int32_t *values) {
#if SIMD_AVX512
    return (vlong)_mm512_cvtepi32_epi64(_mm256_loadu_si256((const __m256i *)values));
#elif SIMD_AVX2
    return (vlong)_mm256_cvtepi32_epi64(_mm_loadu_si128((const __m128i *)values));
#else
    return (vlong){values[0], values[1]};
#endif
}

SIMD vlong widen_half(vint v, int64_t half) {
#if SIMD_AVX2
    __m256i all = (__m256i)v;
    return (vlong)_mm256_cvtepi32_epi64(half ? _mm256_extracti128_si256(all, 1)
                                             : _mm256_castsi256_si128(all));
#else
    return load_ints_as_longs((const int32_t *)&v + half * WIDE_LANES);
#endif
}

SIMD vint shift_and_add(vint v, int shift, vint addend) {
    return (vint)(((vunsigned)v << shift) + (vunsigned)addend);
}

SIMD vlong longs_below(vlong a, vlong b) { return a < b; }
SIMD vlong is_nan(vdouble v) { return v != v; }
SIMD vdouble keep_doubles(vlong condition, vdouble v) { return (vdouble)((vlong)v & condition); }

#define load_pair(address) (*(const vpair *)(address))
#define add_pair(address, pair) (*(vpair *)(address) += (pair))
#define make_pair(a, b) ((vpair){a, b})
#define make_quad(a, b, c, d) ((vquad){a, b, c, d})
#define add_quad(address, quad) (*(vquad *)(address) += (quad))

#endif
