# Lanes filled from scattered memory, and the few other primitives that only trees need.

from libc.stdint cimport int32_t, uint8_t

from mlfast._kernels.runtime.simd cimport real, vdouble, vint, vlong


cdef extern from "simd_gather.h" nogil:
    int32_t load_word(const uint8_t* bytes)
    vint pick_words(const uint8_t* bytes, const int32_t* offsets)
    vdouble pick_doubles(const double* values, const int32_t* places)
    vdouble pick_widened(const float* values, const int32_t* places)
    # Each lane takes the value at `places[lane] & mask`, and the one after it.
    void pick_pairs(
        const double* values,
        const int32_t* places,
        int32_t mask,
        vdouble* first,
        vdouble* second,
    )
    vlong load_ints_as_longs(const int32_t*)

    vlong widen_half(vint, Py_ssize_t half)
    vint shift_and_add(vint, int shift, vint addend)  # wraps around
    vlong at_most_doubles "at_most"(vdouble, vdouble)
    vlong longs_below(vlong, vlong)
    vlong is_nan(vdouble)
    vdouble keep_doubles(vlong condition, vdouble)  # zero in the other lanes

    # Two and four doubles, at every level.
    ctypedef double vpair
    ctypedef double vquad
    vpair load_pair(const double*)
    vpair make_pair(double, double)
    void add_pair(double*, vpair)
    vquad make_quad(double, double, double, double)
    void add_quad(double*, vquad)


cdef inline vdouble pick_as_doubles(
    const real* values, const int32_t* places
) noexcept nogil:
    if real is float:
        return pick_widened(values, places)
    else:
        return pick_doubles(values, places)
