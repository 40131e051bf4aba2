# Hashes, and doubles seen as integers.
#
# All randomness is a hash of a seed and a number, so no draw depends on the order in
# which threads reach it.

from libc.stdint cimport uint32_t, uint64_t


cdef union Word:
    double value
    uint64_t bits


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef Word word
    word.value = value
    return word.bits


cdef inline double value_of(uint64_t bits) noexcept nogil:
    cdef Word word
    word.bits = bits
    return word.value


cdef inline uint64_t ordered_bits(double value) noexcept nogil:
    """An integer that sorts as the value does. Adding zero turns -0.0 into 0.0."""
    cdef uint64_t bits = bits_of(value + 0.0)
    return bits ^ (-(bits >> 63) | 1ULL << 63)


cdef inline uint64_t draw(uint64_t seed, uint64_t number) noexcept nogil:
    """Output `number` of the SplitMix64 generator."""
    cdef uint64_t bits = seed + (number + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return bits ^ bits >> 31


cdef inline double as_fraction(uint64_t bits) noexcept nogil:
    """A uniform number in [0, 1), from the high bits of a draw."""
    return value_of(bits >> 12 | 0x3FF0000000000000ULL) - 1


cdef inline bint hashed_left(uint32_t seed, uint32_t category) noexcept nogil:
    """Wellons's lowbias32 hash, by which scikit-learn's trees route categories too."""
    cdef uint32_t bits = seed ^ category
    bits = (bits ^ bits >> 16) * <uint32_t>0x7FEB352DU
    bits = (bits ^ bits >> 15) * <uint32_t>0x846CA68BU
    return (bits ^ bits >> 16) & 1
