# A key holds a rank in its high half and a row's position in its low half.

from libc.stdint cimport int32_t, uint32_t, uint64_t


# Stable, and by the high halves alone.
cdef void sort_keys(uint64_t* keys, uint64_t* spare, Py_ssize_t count) noexcept nogil


cdef inline uint64_t make_key(uint32_t rank, Py_ssize_t position) noexcept nogil:
    return <uint64_t>rank << 32 | <uint64_t>position


cdef inline int32_t key_rank(uint64_t key) noexcept nogil:
    return <int32_t>(key >> 32)


cdef inline Py_ssize_t key_position(uint64_t key) noexcept nogil:
    return <uint32_t>key
