# Vectors of the CPU level being compiled.
#
# They are declared as scalars so that Cython passes their operators through to C. Keep
# them in local variables: a heap object does not have their alignment. Loads and stores
# need no alignment.

from libc.stdint cimport int32_t, int64_t, uint64_t


cdef extern from "simd.h" nogil:
    enum:
        LANES  # in a vfloat or a vint: 4, 8 or 16
        WIDE_LANES  # in a vdouble or a vlong
        VECTOR_REGISTERS
        HAS_BYTE_DOT  # whether `dot_bytes` is faster than `dot_shorts`
        BYTE_SUMS_ARE_SHORT
        BYTE_RANGE

    ctypedef float vfloat
    ctypedef double vdouble
    ctypedef int vint
    ctypedef long long vlong

    vfloat load_floats(const float*)
    vint load_ints(const int32_t*)
    vdouble load_doubles(const double*)
    vdouble load_widened(const float*)
    vdouble gather_widened(const float** rows, int64_t column)
    vdouble gather_plain(const double** rows, int64_t column)
    void store_floats(float*, vfloat)
    void store_ints(int32_t*, vint)
    void store_doubles(double*, vdouble)
    vfloat splat_floats(float)
    vint splat_ints(int32_t)
    vdouble splat_doubles(double)
    vlong splat_longs(int64_t)
    vint lane_numbers()

    vint float_bits(vfloat)
    vfloat bits_float(vint)
    vlong double_bits(vdouble)
    vdouble bits_double(vlong)
    vfloat to_floats(vint)
    vfloat narrow(vdouble low, vdouble high)
    vint round_to_ints(vfloat)  # to nearest, for magnitudes up to 2**22

    # Comparisons give -1 in the lanes where they hold; masks have one bit a lane.
    vint at_most_floats "at_most"(vfloat, vfloat)
    vint below_ints "below"(vint, vint)
    vlong below_doubles "below"(vdouble, vdouble)
    vfloat choose_floats(vint condition, vfloat yes, vfloat no)
    vdouble choose_doubles(vlong condition, vdouble yes, vdouble no)
    unsigned sign_mask(vint)
    unsigned mask_at_most(vfloat, vfloat)
    unsigned mask_below(vint, vint)
    int count_bits(unsigned)
    int lowest_bit(unsigned)  # of a mask that is not zero
    int bit_length(uint64_t)  # of a value that is not zero

    # If the first operand is NaN, the result is the second.
    vfloat min_floats(vfloat, vfloat)
    vfloat max_floats(vfloat, vfloat)
    vdouble min_doubles(vdouble, vdouble)
    vdouble max_doubles(vdouble, vdouble)
    vint min_ints(vint, vint)
    vint max_ints(vint, vint)
    vint wrapping_difference(vint, vint)  # for where `-` could overflow
    vfloat abs_floats(vfloat)
    vdouble abs_doubles(vdouble)
    vfloat sqrt_floats(vfloat)
    vdouble sqrt_doubles(vdouble)
    vfloat multiply_add(vfloat, vfloat, vfloat sum)  # fused where the CPU can

    float lane_sum(vfloat)
    float lane_min(vfloat)
    float lane_max(vfloat)
    void transpose(vfloat* square)  # LANES vectors, in place

    # Write the lanes of `mask` side by side, and anything in the rest of one vector.
    void compress_floats(float* out, vfloat, unsigned mask)
    void compress_ints(int32_t* out, vint, unsigned mask)
    void compress_doubles(double* out, vdouble, unsigned mask)

    # Adds to each lane the dot product of its two int16 values.
    vint dot_shorts(vint sum, vint, vint)
    # The same for four bytes: unsigned ones up to 2 * BYTE_RANGE, signed ones within
    # BYTE_RANGE. Where BYTE_SUMS_ARE_SHORT, a lane holds two wrapping 16-bit sums, of
    # its low and its high two bytes, which must fit when `add_byte_sums` widens them.
    vint dot_bytes(vint sums, vint unsigned_bytes, vint signed_bytes)
    vint add_byte_sums(vint total, vint sums)
    # Adds to each lane the lesser of its low int16 values and the lesser of its high.
    vint add_minima(vint sum, vint, vint)

    void prefetch(const void*)


ctypedef fused real:
    float
    double


cdef inline vdouble load_as_doubles(const real* values) noexcept nogil:
    if real is float:
        return load_widened(values)
    else:
        return load_doubles(values)


cdef inline vdouble gather_doubles(const real** rows, Py_ssize_t column) noexcept nogil:
    if real is float:
        return gather_widened(rows, column)
    else:
        return gather_plain(rows, column)


cdef inline unsigned first_lanes(Py_ssize_t count) noexcept nogil:
    """The mask of the lanes below `count`, which is not negative."""
    return (<unsigned>1 << min(count, <Py_ssize_t>LANES)) - 1
