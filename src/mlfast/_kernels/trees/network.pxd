# A bitonic sorting network over vectors, which sorts each lane on its own.
#
# Every comparison puts the smaller key first, so padding at the end never moves and
# blocks of nothing but padding are skipped. Two or three stages share one trip through
# the registers.

from libc.stdint cimport INT32_MAX, int32_t

from mlfast._kernels.runtime.simd cimport (
    LANES, bit_length, load_ints, max_ints, min_ints, splat_ints, store_ints, vint
)


cdef inline void order(vint* v, int low, int high) noexcept nogil:
    cdef vint smaller = min_ints(v[low], v[high])
    v[high] = max_ints(v[low], v[high])
    v[low] = smaller


cdef inline void load_rows(
    vint* v, const int32_t* keys, Py_ssize_t stride, int count
) noexcept nogil:
    cdef int i
    for i in range(count):
        v[i] = load_ints(keys + i * stride * LANES)


cdef inline void store_rows(
    const vint* v, int32_t* keys, Py_ssize_t stride, int count
) noexcept nogil:
    cdef int i
    for i in range(count):
        store_ints(keys + i * stride * LANES, v[i])


cdef inline void order_four(vint* v) noexcept nogil:
    order(v, 0, 1)
    order(v, 2, 3)
    order(v, 0, 2)
    order(v, 1, 3)
    order(v, 1, 2)


cdef inline void clean_four(vint* v) noexcept nogil:
    order(v, 0, 2)
    order(v, 1, 3)
    order(v, 0, 1)
    order(v, 2, 3)


cdef inline void sort_four(int32_t* keys) noexcept nogil:
    cdef vint[4] v
    load_rows(v, keys, 1, 4)
    order_four(v)
    store_rows(v, keys, 1, 4)


cdef inline void sort_eight(int32_t* keys) noexcept nogil:
    cdef vint[8] v
    cdef int i
    load_rows(v, keys, 1, 8)
    order_four(v)
    order_four(&v[4])
    for i in range(4):
        order(v, i, i + 4)
    order(v, 2, 4)
    order(v, 3, 5)
    for i in range(3):
        order(v, 2 * i + 1, 2 * i + 2)
    store_rows(v, keys, 1, 8)


cdef inline void clean_eight(int32_t* keys) noexcept nogil:
    cdef vint[8] v
    cdef int i
    load_rows(v, keys, 1, 8)
    for i in range(4):
        order(v, i, i + 4)
    clean_four(v)
    clean_four(&v[4])
    store_rows(v, keys, 1, 8)


cdef inline void fold(int32_t* keys, Py_ssize_t size) noexcept nogil:
    """Turn two sorted halves into four bitonic quarters, each below the next."""
    cdef vint[4] v
    cdef Py_ssize_t i, quarter = size // 4
    cdef int32_t* mirror
    for i in range(quarter):
        mirror = keys + (3 * quarter - 1 - i) * LANES
        load_rows(v, keys + i * LANES, quarter, 2)
        load_rows(&v[2], mirror, quarter, 2)
        order(v, 0, 3)
        order(v, 1, 2)
        order(v, 0, 1)
        order(v, 2, 3)
        store_rows(v, keys + i * LANES, quarter, 2)
        store_rows(&v[2], mirror, quarter, 2)


cdef inline void clean(int32_t* keys, Py_ssize_t size, Py_ssize_t count) noexcept nogil:
    """Sort the bitonic blocks of `size` rows that start below `count`."""
    cdef vint[4] v
    cdef Py_ssize_t i, start
    while size > 8 or size == 4:
        start, size = 0, size // 4
        while start < count:
            for i in range(start, start + size):
                load_rows(v, keys + i * LANES, size, 4)
                clean_four(v)
                store_rows(v, keys + i * LANES, size, 4)
            start += 4 * size
    if size == 8:
        for i in range((count + 7) // 8):
            clean_eight(keys + 8 * i * LANES)


cdef inline void sort_lanes(int32_t* keys, Py_ssize_t count) noexcept nogil:
    """`keys` has room for the next power of two of rows, and three more."""
    cdef Py_ssize_t i, start, size = 16
    for i in range(3):
        store_ints(keys + (count + i) * LANES, splat_ints(INT32_MAX))
    if count <= 4:
        sort_four(keys)
        return
    for i in range(count + 3, <Py_ssize_t>1 << bit_length(count - 1)):
        store_ints(keys + i * LANES, splat_ints(INT32_MAX))
    for i in range((count + 7) // 8):
        sort_eight(keys + 8 * i * LANES)
    while size < 2 * count:
        start = 0
        while start + size // 2 < count:
            fold(keys + start * LANES, size)
            clean(keys + start * LANES, size // 4, min(size, count - start))
            start += size
        size *= 2
