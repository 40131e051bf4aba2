from libc.stdint cimport int64_t

# Sorts pairs by key, then by tie. No value is negative, so a float64 can stand in by
# its bits, and no two pairs are the same. Above 128 pairs, `spare` must hold
# 2 * count values.
cdef void sort_pairs(
    int64_t* keys, int64_t* ties, Py_ssize_t count, int64_t* spare
) noexcept nogil

# The same, for pairs that are few or nearly in order.
cdef void insert_pairs(int64_t* keys, int64_t* ties, Py_ssize_t count) noexcept nogil

# A value that at least `k` of the `count` scores do not exceed, and few more than `k`.
# It writes one vector past the scores.
cdef float cover(float* scores, Py_ssize_t count, Py_ssize_t k) noexcept nogil
