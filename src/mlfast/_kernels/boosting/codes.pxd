# A value's code is the number of its column's edges that lie below it. NaN gets the code
# after the last. The search is binary and without branches, on doubles seen as integers.

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t

from mlfast._kernels.runtime.simd cimport bit_length
from mlfast._kernels.trees.bits cimport ordered_bits

cdef enum:
    MOST_EDGES = 254
    LADDER_KEYS = 256
    SEARCHES_ABREAST = 8  # values are read, and codes written, in multiples of this


cdef inline void make_ladder(
    const double* edges, Py_ssize_t count, uint64_t* keys_out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        keys_out[i] = ordered_bits(edges[i])
    keys_out[count] = ordered_bits(INFINITY)
    for i in range(count + 1, 1 << bit_length(count + 1)):
        keys_out[i] = ~0ULL


cdef inline uint64_t key_of(double value) noexcept nogil:
    return ordered_bits(value) | -<uint64_t>(value != value)


cdef inline uint8_t find_code(
    const uint64_t* ladder, Py_ssize_t edges, double value
) noexcept nogil:
    cdef uint64_t key = key_of(value)
    cdef size_t code = 0, half = (<size_t>1 << bit_length(edges + 1)) // 2
    while half:
        code += half & -<size_t>(ladder[code + half - 1] < key)
        half //= 2
    return code


cdef inline bint find_codes(
    const uint64_t* ladder, Py_ssize_t edges, double* values, Py_ssize_t count, uint8_t* out
) noexcept nogil:
    """Overwrite the values, and return whether one was NaN."""
    cdef uint64_t* keys = <uint64_t*>values
    cdef (const uint64_t*)[SEARCHES_ABREAST] places
    cdef const uint64_t* further
    cdef size_t half
    cdef Py_ssize_t i, lane, groups = (count + SEARCHES_ABREAST - 1) // SEARCHES_ABREAST
    cdef uint64_t has_nan = 0
    for i in range(count):
        has_nan |= -<uint64_t>(values[i] != values[i])
        keys[i] = key_of(values[i])
    for i in range(count, groups * SEARCHES_ABREAST):
        keys[i] = 0
    for i in range(groups):
        for lane in range(SEARCHES_ABREAST):
            places[lane] = ladder
        half = (<size_t>1 << bit_length(edges + 1)) // 2
        while half:
            for lane in range(SEARCHES_ABREAST):
                further = places[lane] + half
                if (further - 1)[0] < keys[i * SEARCHES_ABREAST + lane]:
                    places[lane] = further
            half //= 2
        for lane in range(SEARCHES_ABREAST):
            out[i * SEARCHES_ABREAST + lane] = places[lane] - ladder
    return has_nan != 0
