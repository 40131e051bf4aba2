# Vectors of bytes, and moves between halves of 64-bit words.

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t, uint64_t

from mlfast._kernels.runtime.simd cimport vint


cdef extern from "simd_bytes.h" nogil:
    enum:
        BYTE_LANES

    ctypedef signed char vbyte
    vbyte load_bytes(const int8_t*)
    void store_bytes(int8_t*, vbyte)
    vbyte splat_bytes(int8_t)
    vbyte as_bytes "(vbyte)"(vint)

    vbyte equal_bytes(vbyte, vbyte)
    vbyte below_bytes(vbyte, vbyte)  # signed
    vbyte in_set(vbyte unsigned_codes, const uint32_t* set_of_256_bits)
    vbyte choose_bytes(vbyte condition, vbyte yes, vbyte no)
    uint64_t byte_mask(vbyte condition)
    int count_long_bits(uint64_t)
    int lowest_long_bit(uint64_t)  # anything for zero

    # Each reads or writes two vectors' worth of memory.
    vint load_evens(const int32_t*)
    vint load_odds(const int32_t*)
    void store_paired(int32_t* out, vint evens, vint odds)

    vint wrapping_product(vint, uint32_t)
    vint shift_down(vint, int)  # logical
    uint64_t load_eight(const uint8_t*)
    # The word, with `shifts` less its two lowest bytes, in a register whose two lowest
    # bytes each take one instruction to read.
    uint64_t next_two_bytes(uint64_t word, bint shifts)
