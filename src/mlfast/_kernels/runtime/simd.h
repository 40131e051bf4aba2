/* Vector primitives for the CPU level being compiled. simd.pxd describes each one.
 *
 * Compiler vector extensions give the arithmetic; intrinsics fill in what they lack.
 * Any target without a section of its own gets the lane-by-lane definitions.
 */
#ifndef MLFAST_SIMD_H
#define MLFAST_SIMD_H

#include <math.h>
#include <stdint.h>

#if defined(__AVX512VNNI__)
#define SIMD_AVX512 1
#define LANES 16
#elif defined(__AVX2__)
#define SIMD_AVX2 1
#define LANES 8
#elif defined(__SSE2__)
#define SIMD_SSE2 1
#define LANES 4
#elif defined(__aarch64__)
#define SIMD_NEON 1
#define LANES 4
#else
#define LANES 4
#endif
#define WIDE_LANES (LANES / 2)

#if SIMD_NEON
#include <arm_neon.h>
#elif defined(__SSE2__)
#include <immintrin.h>
#endif

#if SIMD_AVX512 || SIMD_NEON
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

#define SIMD static inline __attribute__((always_inline))
#define EACH_LANE(count) for (int lane = 0; lane < (count); lane++)

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vunsigned __attribute__((vector_size(4 * LANES)));
typedef double vdouble __attribute__((vector_size(4 * LANES)));
typedef int64_t vlong __attribute__((vector_size(4 * LANES)));
typedef int16_t vshort __attribute__((vector_size(4 * LANES)));
typedef float vhalf __attribute__((vector_size(2 * LANES)));

/* Lane numbers for shuffles: N(i) for each lane i. */
#if LANES == 16
#define LANE_LIST(N) N(0), N(1), N(2), N(3), N(4), N(5), N(6), N(7), \
                     N(8), N(9), N(10), N(11), N(12), N(13), N(14), N(15)
#elif LANES == 8
#define LANE_LIST(N) N(0), N(1), N(2), N(3), N(4), N(5), N(6), N(7)
#else
#define LANE_LIST(N) N(0), N(1), N(2), N(3)
#endif
#define SAME(i) i

/* ---- Loads, stores and conversions ---- */

#define MOVES(name, vector, scalar)                                                  \
    typedef vector vector##_unaligned __attribute__((aligned(1), may_alias));        \
    SIMD vector load_##name(const scalar *p) { return *(const vector##_unaligned *)p; } \
    SIMD void store_##name(scalar *p, vector v) { *(vector##_unaligned *)p = v; }    \
    SIMD vector splat_##name(scalar x) { return x - (vector){0}; }
MOVES(floats, vfloat, float)
MOVES(ints, vint, int32_t)
MOVES(doubles, vdouble, double)
MOVES(longs, vlong, int64_t)
MOVES(half, vhalf, float)

SIMD vint lane_numbers(void) { return (vint){LANE_LIST(SAME)}; }
SIMD vint float_bits(vfloat v) { return (vint)v; }
SIMD vfloat bits_float(vint v) { return (vfloat)v; }
SIMD vlong double_bits(vdouble v) { return (vlong)v; }
SIMD vdouble bits_double(vlong v) { return (vdouble)v; }
SIMD vfloat to_floats(vint v) { return __builtin_convertvector(v, vfloat); }

SIMD vdouble load_widened(const float *p) {
#if SIMD_AVX512
    return _mm512_cvtps_pd(load_half(p));
#elif SIMD_AVX2
    return _mm256_cvtps_pd(load_half(p));
#elif SIMD_SSE2
    return _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)p)));
#else
    return __builtin_convertvector(load_half(p), vdouble);
#endif
}

#define GATHER(name, scalar)                                        \
    SIMD vdouble name(const scalar *const *rows, int64_t column) {  \
        vdouble v = {0};                                            \
        EACH_LANE(WIDE_LANES) v[lane] = rows[lane][column];         \
        return v;                                                   \
    }
GATHER(gather_widened, float)
GATHER(gather_plain, double)

SIMD vfloat narrow(vdouble low, vdouble high) {
    vhalf a = __builtin_convertvector(low, vhalf), b = __builtin_convertvector(high, vhalf);
#if SIMD_AVX512
    /* For a shuffle, GCC first clears the upper part of each half. */
    return _mm512_insertf32x8(_mm512_castps256_ps512(a), b, 1);
#else
    return __builtin_shufflevector(a, b, LANE_LIST(SAME));
#endif
}

SIMD vint round_to_ints(vfloat v) {
    /* Adding 1.5 * 2^23 leaves the nearest integer in the low bits. */
    return (vint)(v + 12582912.0f) - (vint)splat_floats(12582912.0f);
}


SIMD void prefetch(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile(""); /* or GCC drops calls to a function that only prefetches */
}

#define count_bits(mask) __builtin_popcount(mask)
#define lowest_bit(mask) __builtin_ctz(mask)
#define bit_length(value) (64 - __builtin_clzll(value))

/* ---- Comparisons: -1 in the lanes where they hold, else 0 ---- */

#define at_most(a, b) ((a) <= (b))
#define below(a, b) ((a) < (b))
#define CHOOSE(condition, yes, no)                              \
    ((__typeof__(yes))(((__typeof__(condition))(yes) & (condition)) | \
                       ((__typeof__(condition))(no) & ~(condition))))

SIMD vfloat choose_floats(vint c, vfloat yes, vfloat no) { return CHOOSE(c, yes, no); }
SIMD vdouble choose_doubles(vlong c, vdouble yes, vdouble no) { return CHOOSE(c, yes, no); }

SIMD unsigned sign_mask(vint v) {
#if SIMD_AVX512
    return _mm512_movepi32_mask((__m512i)v);
#elif SIMD_AVX2
    return (unsigned)_mm256_movemask_ps((__m256)v);
#elif SIMD_SSE2
    return (unsigned)_mm_movemask_ps((__m128)v);
#elif SIMD_NEON
    return (unsigned)vaddvq_s32((int32x4_t)((v >> 31) & (vint){1, 2, 4, 8}));
#else
    unsigned mask = 0;
    EACH_LANE(LANES) mask |= (unsigned)(v[lane] < 0) << lane;
    return mask;
#endif
}

SIMD unsigned mask_at_most(vfloat a, vfloat b) {
#if SIMD_AVX512
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
#else
    return sign_mask(a <= b);
#endif
}

SIMD unsigned mask_below(vint a, vint b) {
#if SIMD_AVX512
    return _mm512_cmplt_epi32_mask((__m512i)a, (__m512i)b);
#else
    return sign_mask(a < b);
#endif
}

/* ---- Arithmetic ---- */

#if SIMD_AVX512
#define X86(operation) _mm512_##operation
typedef __m512i x86_ints;
#elif SIMD_AVX2
#define X86(operation) _mm256_##operation
typedef __m256i x86_ints;
#elif SIMD_SSE2
#define X86(operation) _mm_##operation
typedef __m128i x86_ints;
#endif

#ifdef X86
SIMD vfloat min_floats(vfloat a, vfloat b) { return X86(min_ps)(a, b); }
SIMD vfloat max_floats(vfloat a, vfloat b) { return X86(max_ps)(a, b); }
SIMD vdouble min_doubles(vdouble a, vdouble b) { return X86(min_pd)(a, b); }
SIMD vdouble max_doubles(vdouble a, vdouble b) { return X86(max_pd)(a, b); }
SIMD vfloat sqrt_floats(vfloat v) { return X86(sqrt_ps)(v); }
SIMD vdouble sqrt_doubles(vdouble v) { return X86(sqrt_pd)(v); }
#elif SIMD_NEON
SIMD vfloat min_floats(vfloat a, vfloat b) { return vminnmq_f32(a, b); }
SIMD vfloat max_floats(vfloat a, vfloat b) { return vmaxnmq_f32(a, b); }
SIMD vdouble min_doubles(vdouble a, vdouble b) { return vminnmq_f64(a, b); }
SIMD vdouble max_doubles(vdouble a, vdouble b) { return vmaxnmq_f64(a, b); }
SIMD vfloat sqrt_floats(vfloat v) { return vsqrtq_f32(v); }
SIMD vdouble sqrt_doubles(vdouble v) { return vsqrtq_f64(v); }
#else
SIMD vfloat min_floats(vfloat a, vfloat b) { return choose_floats(a < b, a, b); }
SIMD vfloat max_floats(vfloat a, vfloat b) { return choose_floats(a > b, a, b); }
SIMD vdouble min_doubles(vdouble a, vdouble b) { return choose_doubles(a < b, a, b); }
SIMD vdouble max_doubles(vdouble a, vdouble b) { return choose_doubles(a > b, a, b); }
SIMD vfloat sqrt_floats(vfloat v) {
    EACH_LANE(LANES) v[lane] = sqrtf(v[lane]);
    return v;
}
SIMD vdouble sqrt_doubles(vdouble v) {
    EACH_LANE(WIDE_LANES) v[lane] = sqrt(v[lane]);
    return v;
}
#endif

SIMD vfloat abs_floats(vfloat v) { return (vfloat)((vint)v & INT32_MAX); }
SIMD vdouble abs_doubles(vdouble v) { return (vdouble)((vlong)v & INT64_MAX); }

SIMD vint wrapping_difference(vint a, vint b) { return (vint)((vunsigned)a - (vunsigned)b); }

SIMD vint max_ints(vint a, vint b) {
#if SIMD_AVX512 || SIMD_AVX2
    return (vint)X86(max_epi32)((x86_ints)a, (x86_ints)b);
#elif SIMD_NEON
    return vmaxq_s32(a, b);
#else
    return CHOOSE(a > b, a, b);
#endif
}

SIMD vint min_ints(vint a, vint b) {
#if SIMD_AVX512 || SIMD_AVX2
    return (vint)X86(min_epi32)((x86_ints)a, (x86_ints)b);
#elif SIMD_NEON
    return vminq_s32(a, b);
#else
    return CHOOSE(a < b, a, b);
#endif
}

SIMD vfloat multiply_add(vfloat a, vfloat b, vfloat sum) {
#if SIMD_AVX512 || SIMD_AVX2
    return X86(fmadd_ps)(a, b, sum);
#elif SIMD_NEON
    return vfmaq_f32(sum, a, b);
#else
    return a * b + sum;
#endif
}

/* ---- Across lanes ---- */

#define FLIP_1(i) (i ^ 1)
#define FLIP_2(i) (i ^ 2)
#define FLIP_4(i) (i ^ 4) % LANES
#define FLIP_8(i) (i ^ 8) % LANES
#define FOLD(combine, v, flip) v = combine(v, __builtin_shufflevector(v, v, LANE_LIST(flip)))
#define REDUCTION(name, combine)                     \
    SIMD float name(vfloat v) {                      \
        if (LANES > 8) FOLD(combine, v, FLIP_8);     \
        if (LANES > 4) FOLD(combine, v, FLIP_4);     \
        FOLD(combine, v, FLIP_2);                    \
        FOLD(combine, v, FLIP_1);                    \
        return v[0];                                 \
    }
#define ADD(a, b) ((a) + (b))
REDUCTION(lane_sum, ADD)
REDUCTION(lane_min, min_floats)
REDUCTION(lane_max, max_floats)

/* Exchanges the off-diagonal blocks of side s in every pair of vectors s apart. */
#define UPPER(i, s) (i & s ? (LANES + i - s) % (2 * LANES) : i)
#define LOWER(i, s) (i & s ? LANES + i : (i + s) % LANES)
#define UPPER_1(i) UPPER(i, 1)
#define UPPER_2(i) UPPER(i, 2)
#define UPPER_4(i) UPPER(i, 4)
#define UPPER_8(i) UPPER(i, 8)
#define LOWER_1(i) LOWER(i, 1)
#define LOWER_2(i) LOWER(i, 2)
#define LOWER_4(i) LOWER(i, 4)
#define LOWER_8(i) LOWER(i, 8)
#define EXCHANGE(v, s)                                                        \
    _Pragma("GCC unroll 16") EACH_LANE(LANES) if (s < LANES && !(lane & s)) { \
        vfloat a = v[lane], b = v[(lane + s) % LANES];                        \
        v[lane] = __builtin_shufflevector(a, b, LANE_LIST(UPPER_##s));        \
        v[(lane + s) % LANES] = __builtin_shufflevector(a, b, LANE_LIST(LOWER_##s)); \
    }
SIMD void transpose(vfloat *v) { EXCHANGE(v, 1) EXCHANGE(v, 2) EXCHANGE(v, 4) EXCHANGE(v, 8) }

#if SIMD_AVX2
/* For each mask, the numbers of its set bits. The j-th set bit's number is the count of
 * the mask's beginnings that hold at most j set bits. */
#define FEW(m, j, bits) (__builtin_popcount((m) & (bits)) <= j)
#define PICK(m, j) FEW(m, j, 1) + FEW(m, j, 3) + FEW(m, j, 7) + FEW(m, j, 15) + \
                   FEW(m, j, 31) + FEW(m, j, 63) + FEW(m, j, 127)
#define PICKS_1(m) {PICK(m, 0), PICK(m, 1), PICK(m, 2), PICK(m, 3), \
                    PICK(m, 4), PICK(m, 5), PICK(m, 6), 7}
#define PICKS_4(m) PICKS_1(m), PICKS_1(m + 1), PICKS_1(m + 2), PICKS_1(m + 3)
#define PICKS_16(m) PICKS_4(m), PICKS_4(m + 4), PICKS_4(m + 8), PICKS_4(m + 12)
#define PICKS_64(m) PICKS_16(m), PICKS_16(m + 16), PICKS_16(m + 32), PICKS_16(m + 48)
static const vint picked_lanes[256] = {PICKS_64(0), PICKS_64(64), PICKS_64(128), PICKS_64(192)};
#endif

SIMD void compress_ints(int32_t *out, vint v, unsigned mask) {
#if SIMD_AVX512
    store_ints(out, (vint)_mm512_maskz_compress_epi32((__mmask16)mask, (__m512i)v));
#elif SIMD_AVX2
    store_ints(out, (vint)_mm256_permutevar8x32_epi32((__m256i)v, (__m256i)picked_lanes[mask]));
#else
    EACH_LANE(LANES) {
        *out = v[lane];
        out += mask >> lane & 1;
    }
#endif
}

SIMD void compress_floats(float *out, vfloat v, unsigned mask) {
    compress_ints((int32_t *)out, (vint)v, mask);
}

SIMD void compress_doubles(double *out, vdouble v, unsigned mask) {
#if SIMD_AVX512
    store_doubles(out, _mm512_maskz_compress_pd((__mmask8)mask, v));
#else
    /* Two 32-bit lanes a double: bit i goes to bits 2i and 2i + 1. */
    mask = (mask | mask << 2) & 0x33;
    compress_ints((int32_t *)out, (vint)v, 3 * ((mask | mask << 1) & 0x55));
#endif
}

/* ---- Integer dot products within 32-bit lanes ---- */

SIMD vint dot_shorts(vint sum, vint a, vint b) {
#if SIMD_AVX512
    return (vint)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#elif defined(X86)
    return (vint)X86(add_epi32)((x86_ints)sum, X86(madd_epi16)((x86_ints)a, (x86_ints)b));
#elif SIMD_NEON
    /* A tile shares the shuffles, which leaves two instructions and no temporaries. */
    uint8x16_t evens_first = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    int16x8_t x = (int16x8_t)vqtbl1q_u8((uint8x16_t)a, evens_first);
    int16x8_t y = (int16x8_t)vqtbl1q_u8((uint8x16_t)b, evens_first);
    return vmlal_high_s16(vmlal_s16(sum, vget_low_s16(x), vget_low_s16(y)), x, y);
#else
    vshort x = (vshort)a, y = (vshort)b;
    EACH_LANE(LANES) sum[lane] += x[2 * lane] * y[2 * lane] + x[2 * lane + 1] * y[2 * lane + 1];
    return sum;
#endif
}

SIMD vint add_minima(vint sum, vint a, vint b) {
#ifdef X86
    vint minima = (vint)X86(min_epi16)((x86_ints)a, (x86_ints)b);
    return dot_shorts(sum, minima, splat_ints(0x00010001));
#elif SIMD_NEON
    return vpadalq_s16(sum, vminq_s16((int16x8_t)a, (int16x8_t)b));
#else
    vint minima = (vint)CHOOSE((vshort)a < (vshort)b, (vshort)a, (vshort)b);
    return dot_shorts(sum, minima, splat_ints(0x00010001));
#endif
}

#if SIMD_AVX2
/* Two wrapping 16-bit sums a lane: twice as fast as widening every product. */
#define HAS_BYTE_DOT 1
#define BYTE_SUMS_ARE_SHORT 1
#define BYTE_RANGE 90 /* 2 * 180 * 90 stays below the instruction's saturation */
SIMD vint dot_bytes(vint sums, vint unsigned_bytes, vint signed_bytes) {
    __m256i products = _mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
    /* With the intrinsic, GCC copies each sum between registers at every step. */
    __asm__("vpaddw %1, %0, %0" : "+x"(sums) : "x"(products));
    return sums;
}
SIMD vint add_byte_sums(vint total, vint sums) {
    return dot_shorts(total, sums, splat_ints(0x00010001));
}
#else
#define BYTE_SUMS_ARE_SHORT 0
#define BYTE_RANGE 127
#if SIMD_AVX512
#define HAS_BYTE_DOT 1
SIMD vint dot_bytes(vint sums, vint unsigned_bytes, vint signed_bytes) {
    return (vint)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)unsigned_bytes, (__m512i)signed_bytes);
}
#else
#define HAS_BYTE_DOT 0
SIMD vint dot_bytes(vint sums, vint unsigned_bytes, vint signed_bytes) {
    for (int shift = 0; shift < 32; shift += 8)
        sums += (unsigned_bytes >> shift & 255) * (((signed_bytes >> shift & 255) ^ 128) - 128);
    return sums;
}
#endif
SIMD vint add_byte_sums(vint total, vint sums) { return total + sums; }
#endif

#endif
