"""Sorting and selection for short lists, where mispredicted branches are the cost."""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from mlfast._kernels.runtime.mlfast_pool cimport block_count
from mlfast._kernels.runtime.simd cimport (
    LANES,
    at_most_floats,
    below_ints,
    bit_length,
    choose_floats,
    lane_max,
    lane_min,
    lane_sum,
    load_floats,
    load_ints,
    max_floats,
    min_floats,
    splat_floats,
    splat_ints,
    store_floats,
    store_ints,
    to_floats,
    vfloat,
    vint,
)

cdef enum:
    POSITION_BITS = 7
    MOST_RANKED = 1 << POSITION_BITS
    BUCKET_BITS = 8


cdef void sort_by_rank(
    int64_t* keys, int64_t* ties, Py_ssize_t count, int64_t least, int shift
) noexcept nogil:
    """Sort by the keys' leading bits: a pair's place is the count of smaller ones."""
    cdef int32_t[MOST_RANKED + 2 * LANES] short_keys, ranks
    cdef int64_t[MOST_RANKED] old_keys, old_ties
    cdef vint first, second, first_rank, second_rank, other
    cdef Py_ssize_t i, block
    for i in range(count):
        old_keys[i], old_ties[i] = keys[i], ties[i]
        short_keys[i] = max(keys[i] - least, 0) >> shift << POSITION_BITS | i
    for block in range(block_count(count, 2 * LANES)):
        first = load_ints(&short_keys[2 * block * LANES])
        second = load_ints(&short_keys[(2 * block + 1) * LANES])
        first_rank = second_rank = splat_ints(0)
        for i in range(count):
            other = splat_ints(short_keys[i])
            first_rank = first_rank - below_ints(other, first)
            second_rank = second_rank - below_ints(other, second)
        store_ints(&ranks[2 * block * LANES], first_rank)
        store_ints(&ranks[(2 * block + 1) * LANES], second_rank)
    for i in range(count):
        keys[ranks[i]], ties[ranks[i]] = old_keys[i], old_ties[i]


cdef void sort_by_bucket(
    int64_t* keys, int64_t* ties, Py_ssize_t count, int64_t least, int shift,
    int64_t* spare,
) noexcept nogil:
    cdef Py_ssize_t[(1 << BUCKET_BITS) + 1] starts
    cdef Py_ssize_t i, bucket, start = 0
    memset(starts, 0, sizeof(starts))
    memcpy(spare, keys, count * sizeof(int64_t))
    memcpy(spare + count, ties, count * sizeof(int64_t))
    for i in range(count):
        starts[(max(keys[i] - least, 0) >> shift) + 1] += 1
    for bucket in range(1 << BUCKET_BITS):
        starts[bucket + 1] += starts[bucket]
    for i in range(count):
        bucket = max(spare[i] - least, 0) >> shift
        keys[starts[bucket]], ties[starts[bucket]] = spare[i], spare[count + i]
        starts[bucket] += 1
    # Small neighbouring buckets are sorted together. `starts` now holds their ends.
    for bucket in range(1 << BUCKET_BITS):
        if bucket + 1 == 1 << BUCKET_BITS or starts[bucket + 1] - start > 4 * LANES:
            sort_pairs(keys + start, ties + start, starts[bucket] - start, spare)
            start = starts[bucket]


cdef void insert_pairs(
    int64_t* keys, int64_t* ties, Py_ssize_t count
) noexcept nogil:
    cdef int64_t key, tie
    cdef Py_ssize_t i, j
    for i in range(1, count):
        key, tie, j = keys[i], ties[i], i
        while j and key - (tie < ties[j - 1]) < keys[j - 1]:
            keys[j], ties[j] = keys[j - 1], ties[j - 1]
            j -= 1
        keys[j], ties[j] = key, tie


cdef void sort_pairs(
    int64_t* keys, int64_t* ties, Py_ssize_t count, int64_t* spare
) noexcept nogil:
    if count <= 3:
        insert_pairs(keys, ties, count)
        return
    # A distance of zero is left out of the range: its bits are far from all others.
    cdef unsigned long long below_least = -1
    cdef int64_t most = 0, any_zero = 0
    cdef Py_ssize_t i, end
    for i in range(count):
        below_least = min(below_least, <unsigned long long>(keys[i] - 1))
        most = max(most, keys[i])
        any_zero |= keys[i] == 0
    if most == 0 or (most == <int64_t>below_least + 1 and not any_zero):
        for i in range(1, count):
            if ties[i] != ties[0]:
                sort_pairs(ties, keys, count, spare)
                break
        return
    cdef int64_t least = below_least
    cdef int bits = bit_length(most - least)
    if count > MOST_RANKED:
        sort_by_bucket(keys, ties, count, least, max(bits - BUCKET_BITS, 0), spare)
        return
    cdef int shift = max(bits - (31 - POSITION_BITS), 0)
    sort_by_rank(keys, ties, count, least, shift)
    i = 0
    while i + 1 < count:  # finish each run that the leading bits did not tell apart
        end = i + 1
        while end < count and (
            max(keys[end] - least, 0) >> shift == max(keys[i] - least, 0) >> shift
        ):
            end += 1
        if end > i + 1:
            sort_pairs(keys + i, ties + i, end - i, spare)
        i = end


cdef inline float cover_few(
    const float* scores, Py_ssize_t vectors, Py_ssize_t k, int depth
) noexcept nogil:
    """The k-th least among each lane's `depth` least scores, with no branch on data."""
    cdef vfloat[4] least
    cdef vint[4] covered
    cdef float[4 * LANES] kept
    cdef vfloat score, larger, result = splat_floats(INFINITY)
    cdef Py_ssize_t i, level
    for level in range(depth):
        least[level], covered[level] = splat_floats(INFINITY), splat_ints(0)
    for i in range(vectors):
        score = load_floats(scores + i * LANES)
        for level in range(depth):
            larger = max_floats(score, least[level])
            least[level] = min_floats(score, least[level])
            score = larger
    if k == 1:
        return lane_min(least[0])
    for level in range(depth):
        store_floats(&kept[level * LANES], least[level])
    for i in range(depth * LANES):
        score = splat_floats(kept[i])
        for level in range(depth):
            covered[level] = covered[level] - at_most_floats(score, least[level])
    for level in range(depth):
        score = choose_floats(
            below_ints(covered[level], splat_ints(k)), splat_floats(INFINITY), least[level]
        )
        result = min_floats(score, result)
    return lane_min(result)


cdef float cover_many(float* scores, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    """Search by interpolation, moving each end of the bracket onto a score."""
    cdef Py_ssize_t i, _, vectors = block_count(count, LANES)
    cdef vfloat score, trial, above = splat_floats(INFINITY), under = splat_floats(0)
    cdef vint inside, tally
    store_floats(scores + count, splat_floats(scores[0]))
    for i in range(vectors):
        score = load_floats(scores + i * LANES)
        above, under = min_floats(score, above), max_floats(score, under)
    store_floats(scores + count, splat_floats(INFINITY))
    cdef float low = lane_min(above), high = lane_max(under), share, middle
    cdef float n_low = 0, n_high = count, n_middle, enough = k + k // 12
    for _ in range(48):
        if not (low < high and n_high > enough):
            break
        share = ((k + enough) / 2 - n_low) / (n_high - n_low)
        middle = low + (min(high, FLT_MAX) - low) * min(max(share, 0.06), 0.94)
        trial = splat_floats(middle if middle < high else low)
        above, under, tally = splat_floats(INFINITY), splat_floats(0), splat_ints(0)
        for i in range(vectors):
            score = load_floats(scores + i * LANES)
            inside = at_most_floats(score, trial)
            tally = tally - inside
            under = max_floats(choose_floats(inside, score, splat_floats(0)), under)
            above = min_floats(choose_floats(inside, splat_floats(INFINITY), score), above)
        n_middle = lane_sum(to_floats(tally))
        # Past 2**24 the count is rounded, and must not pass for `k` by that.
        if n_middle >= k + (k >> 20):
            high, n_high = lane_max(under), n_middle
        else:
            low, n_low = lane_min(above), n_middle
    return high


cdef float cover(float* scores, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    if k > 2 * LANES:
        return cover_many(scores, count, k)
    cdef Py_ssize_t vectors = block_count(count, LANES)
    store_floats(scores + count, splat_floats(INFINITY))
    if 4 * k <= LANES:
        return cover_few(scores, vectors, k, 1)
    if 4 * k <= 3 * LANES:
        return cover_few(scores, vectors, k, 2)
    if 8 * k <= 11 * LANES:
        return cover_few(scores, vectors, k, 3)
    return cover_few(scores, vectors, k, 4)
