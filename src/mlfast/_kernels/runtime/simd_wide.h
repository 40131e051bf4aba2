/* More primitives on vectors of doubles. simd_wide.pxd describes each one. */
#ifndef MLFAST_SIMD_WIDE_H
#define MLFAST_SIMD_WIDE_H

#include "simd.h"

SIMD vdouble add_product(vdouble a, vdouble b, vdouble sum) {
#if SIMD_AVX512 || SIMD_AVX2
    return X86(fmadd_pd)(a, b, sum);
#elif SIMD_NEON
    return vfmaq_f64(sum, a, b);
#else
    return a * b + sum;
#endif
}

SIMD void store_narrowed(float *p, vdouble v) { store_half(p, __builtin_convertvector(v, vhalf)); }

SIMD double sum_of_lanes(vdouble v) {
    double sum = 0;
    EACH_LANE(WIDE_LANES) sum += v[lane];
    return sum;
}

#if SIMD_AVX512
#define FOUR_LANES(v) (_mm512_castpd512_pd256(v) + _mm512_extractf64x4_pd(v, 1))
#else
#define FOUR_LANES(v) v
#endif

SIMD void add_four_sums(double *out, vdouble a, vdouble b, vdouble c, vdouble d) {
#if SIMD_AVX512 || SIMD_AVX2
    __m256d p = FOUR_LANES(a), q = FOUR_LANES(b), r = FOUR_LANES(c), s = FOUR_LANES(d);
    __m256d pq = _mm256_unpacklo_pd(p, q) + _mm256_unpackhi_pd(p, q);
    __m256d rs = _mm256_unpacklo_pd(r, s) + _mm256_unpackhi_pd(r, s);
    __m256d sums = _mm256_permute2f128_pd(pq, rs, 0x21) + _mm256_blend_pd(pq, rs, 12);
    _mm256_storeu_pd(out, _mm256_loadu_pd(out) + sums);
#else
    out[0] += sum_of_lanes(a);
    out[1] += sum_of_lanes(b);
    out[2] += sum_of_lanes(c);
    out[3] += sum_of_lanes(d);
#endif
}

typedef uint64_t vbits __attribute__((vector_size(4 * LANES)));
SIMD vlong to_exponent(vlong v) { return (vlong)((vbits)v << 52); }
SIMD vlong from_exponent(vlong v) { return (vlong)((vbits)v >> 52); }

#endif
