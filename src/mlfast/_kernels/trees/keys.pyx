"""Sorting keys: by insertion, by counting smaller keys in vectors, or by radix."""

from libc.string cimport memcpy, memset

from mlfast._kernels.runtime.simd cimport (
    LANES, below_ints, bit_length, load_ints, splat_ints, store_ints, vint
)

cdef enum:
    INSERTED_KEYS = 4
    ABREAST = 6  # keys loaded before any store that their loads might wait for
    COUNTED_BITS = 7
    COUNTED_KEYS = 1 << COUNTED_BITS
    WIDEST_DIGIT = 9  # more buckets than this overflow the first-level cache


cdef void sort_by_insertion(uint64_t* keys, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef uint64_t key
    for i in range(1, count):
        key, j = keys[i], i
        while j and keys[j - 1] >> 32 > key >> 32:
            keys[j] = keys[j - 1]
            j -= 1
        keys[j] = key


cdef void sort_by_counting(
    uint64_t* keys, uint64_t* spare, Py_ssize_t count, uint32_t lowest
) noexcept nogil:
    """Quadratic, but with no branch to mispredict."""
    cdef int32_t[COUNTED_KEYS + LANES] unique
    cdef int32_t[COUNTED_KEYS + LANES] places
    cdef Py_ssize_t i, j
    cdef vint these, smaller
    for i in range(count):
        unique[i] = ((keys[i] >> 32) - lowest) << COUNTED_BITS | i
        spare[i] = keys[i]
    store_ints(unique + count, splat_ints(0))
    for i in range((count + LANES - 1) // LANES):
        these, smaller = load_ints(unique + i * LANES), splat_ints(0)
        for j in range(count):
            smaller = smaller - below_ints(splat_ints(unique[j]), these)
        store_ints(places + i * LANES, smaller)
    for i in range(count):
        keys[places[i]] = spare[i]


cdef inline void count_digits(
    const uint64_t* keys,
    int count,
    uint64_t base,
    int shift,
    uint64_t mask,
    uint32_t* counts,
) noexcept nogil:
    cdef uint64_t[ABREAST] digits
    cdef int i
    for i in range(count):
        digits[i] = (keys[i] - base) >> shift & mask
    for i in range(count):
        counts[digits[i]] += 1


cdef inline void scatter(
    const uint64_t* keys,
    int count,
    uint64_t base,
    int shift,
    uint64_t mask,
    uint32_t* starts,
    uint64_t* out,
) noexcept nogil:
    cdef uint64_t[ABREAST] held
    cdef uint32_t[ABREAST] places
    cdef int i
    for i in range(count):
        held[i] = keys[i]
    for i in range(count):
        places[i] = starts[(held[i] - base) >> shift & mask]
        starts[(held[i] - base) >> shift & mask] = places[i] + 1
    for i in range(count):
        out[places[i]] = held[i]


cdef void sort_by_radix(
    uint64_t* keys, uint64_t* spare, Py_ssize_t count, uint32_t lowest, int bits
) noexcept nogil:
    cdef uint32_t[1 << WIDEST_DIGIT] starts
    cdef int widest = min(bit_length(count), <int>WIDEST_DIGIT)
    cdef int passes = (bits + widest - 1) // widest
    cdef int width = (bits + passes - 1) // passes, shift, turn
    cdef uint64_t mask = (1 << width) - 1, base = make_key(lowest, 0)
    cdef uint64_t* source = keys
    cdef uint32_t total
    cdef Py_ssize_t i, whole = count // ABREAST * ABREAST
    for turn in range(passes):
        shift, total = 32 + turn * width, 0
        memset(starts, 0, sizeof(uint32_t) << width)
        for i in range(count // ABREAST):
            count_digits(source + i * ABREAST, ABREAST, base, shift, mask, starts)
        count_digits(source + whole, count - whole, base, shift, mask, starts)
        for i in range(1 << width):
            starts[i], total = total, total + starts[i]
        for i in range(count // ABREAST):
            scatter(source + i * ABREAST, ABREAST, base, shift, mask, starts, spare)
        scatter(source + whole, count - whole, base, shift, mask, starts, spare)
        source, spare = spare, source
    if source != keys:
        memcpy(keys, source, count * sizeof(uint64_t))


cdef void sort_keys(uint64_t* keys, uint64_t* spare, Py_ssize_t count) noexcept nogil:
    cdef uint32_t lowest = 0xFFFFFFFFU, highest = 0
    cdef Py_ssize_t i
    cdef int bits
    if count <= INSERTED_KEYS:
        sort_by_insertion(keys, count)
        return
    for i in range(count):
        lowest = min(lowest, <uint32_t>(keys[i] >> 32))
        highest = max(highest, <uint32_t>(keys[i] >> 32))
    if lowest == highest:
        return
    bits = bit_length(highest - lowest)
    if count <= min(<int>COUNTED_KEYS, 12 * bits) and bits + COUNTED_BITS < 32:
        sort_by_counting(keys, spare, count, lowest)
    else:
        sort_by_radix(keys, spare, count, lowest, bits)
