"""Turns a screen's cheap bounds into one query's exact neighbours.

Offered rows wait unmeasured. Once k of them have an upper score of at most U, no row
whose lower score exceeds U (widened by the gauge) can be among the k nearest, and
`limit` falls to there. Only what is left at the end is measured by the reference
distance, unless so many rows are close that the pending list fills up first.

A screen that offers rows in random order can guess ahead where the k-th will end up.
The k-th distance then either proves the guess harmless, or the search is run again.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT64_MAX
from libc.stdlib cimport realloc

from mlfast._kernels.distance.metric cimport norm_within
from mlfast._kernels.distance.reference cimport measure
from mlfast._kernels.distance.sorting cimport cover, insert_pairs, sort_pairs
from mlfast._kernels.runtime.mlfast_pool cimport add_shared, block_count
from mlfast._kernels.runtime.simd cimport (
    first_lanes, load_floats, load_ints, mask_at_most, splat_floats
)

cdef enum:
    OFFER_COST = 12
    # From this cost of a distance, an extra round pays if it saves a few of them.
    DEAR_DISTANCE = 50


cdef void begin(Candidates* self, Py_ssize_t query, double radius) noexcept nogil:
    self.query, self.count, self.n_found = query, 0, 0
    self.cutoff, self.cutoff_number = radius, INT64_MAX
    self.limit, self.guess, self.gauge.scale = INFINITY, INFINITY, 0
    self.review_at = min(self.bench.k, 24) or self.bench.capacity


cdef inline float score_at(const Candidates* self, double reach) noexcept nogil:
    """Rounded up. Infinite reach at no scale gives NaN, which lowers no limit."""
    return (reach * reach if self.gauge.squared else reach) * (1 + 1e-6) + 1e-36


cdef inline float cutoff_score(const Candidates* self) noexcept nogil:
    cdef double reach = norm_within(self.bench.ruler.space, self.cutoff)
    if self.bench.errors:
        reach = reach * self.bench.stretch + self.bench.errors[self.query]
    return score_at(self, reach * self.gauge.scale * self.gauge.growth + self.gauge.error)


cdef void limit_to_cutoff(Candidates* self) noexcept nogil:
    if self.gauge.scale and cutoff_score(self) < self.limit:
        self.limit = cutoff_score(self)


cdef bint resize(void* pointer, Py_ssize_t count, Bench* bench) noexcept nogil:
    """Give the array of 8-byte values at `pointer` room for `count`."""
    cdef void* moved = realloc((<void**>pointer)[0], 8 * count)
    if moved:
        (<void**>pointer)[0] = moved
    else:
        bench.out_of_memory = True
    return moved != NULL


cdef inline void sort_found(Candidates* self, bint by_distance) noexcept nogil:
    cdef Bench* bench = self.bench
    cdef int64_t* bits = <int64_t*>self.distances
    cdef Py_ssize_t i, n_falls = 0
    if by_distance and self.n_found <= 256:
        for i in range(1, self.n_found):
            n_falls += bits[i] <= bits[i - 1]
            if n_falls > 2:
                break
        else:  # nearly sorted, as a packet leaves them
            if n_falls:
                insert_pairs(bits, self.found, self.n_found)
            return
    if bench.spare_size < 2 * self.n_found:
        if not resize(&bench.spare, 4 * self.n_found, bench):
            return
        bench.spare_size = 4 * self.n_found
    if by_distance:
        sort_pairs(bits, self.found, self.n_found, bench.spare)
    else:
        sort_pairs(self.found, bits, self.n_found, bench.spare)


cdef void keep_nearest(Candidates* self) noexcept nogil:
    cdef Py_ssize_t k = self.bench.k
    if 0 < k <= self.n_found:
        sort_found(self, True)
        self.n_found = k
        self.cutoff, self.cutoff_number = self.distances[k - 1], self.found[k - 1]
        limit_to_cutoff(self)


cdef void admit(
    Candidates* self, const int32_t* numbers, const double* distances, Py_ssize_t count
) noexcept nogil:
    cdef Bench* bench = self.bench
    cdef Py_ssize_t i, n_found = self.n_found, wanted = n_found + count
    if wanted > self.found_capacity and not bench.out_of_memory:
        wanted += wanted // 2 + 8
        if resize(&self.distances, wanted, bench) and resize(&self.found, wanted, bench):
            self.found_capacity = wanted
    if bench.out_of_memory or bench.over_budget:
        self.limit = -1
        return
    cdef double* kept = self.distances
    cdef int64_t* found = self.found
    cdef double distance, cutoff = self.cutoff
    cdef int64_t cutoff_number = self.cutoff_number
    if not distances:
        distances = kept + n_found
        measure(&bench.ruler, self.query, numbers, count, kept + n_found)
        bench.cost += count * bench.ruler.cost
        bench.n_wasted += count
    for i in range(count):
        distance = distances[i]
        kept[n_found], found[n_found] = distance, numbers[i]
        n_found += (distance < cutoff) | (distance == cutoff) & (numbers[i] < cutoff_number)
    if bench.allowance:
        bench.over_budget = add_shared(bench.allowance, self.n_found - n_found) < 0
    self.n_found = n_found
    if n_found >= 2 * bench.k + 16:
        keep_nearest(self)


cdef inline Py_ssize_t sift(Candidates* self, float promising) noexcept nogil:
    """Drop pending rows over the limit; move out those with upper <= `promising`.

    The latter go to `bench.chosen`, and their count is returned.
    """
    cdef Py_ssize_t i, block, count = self.count, n_kept = 0, n_chosen = 0
    cdef float* lowers = self.lower
    cdef float* uppers = self.upper
    cdef int32_t* numbers = self.numbers
    cdef vfloat lower, upper, limit = splat_floats(self.limit)
    cdef vint number
    cdef unsigned mask, chosen
    for block in range(block_count(count, LANES)):
        i = block * LANES
        lower, upper = load_floats(lowers + i), load_floats(uppers + i)
        number = load_ints(numbers + i)
        mask = mask_at_most(lower, limit) & first_lanes(count - i)
        if promising >= 0:
            chosen = mask & mask_at_most(upper, splat_floats(promising))
            compress_ints(self.bench.chosen + n_chosen, number, chosen)
            n_chosen += count_bits(chosen)
            mask &= ~chosen
        compress_floats(lowers + n_kept, lower, mask)
        compress_floats(uppers + n_kept, upper, mask)
        compress_ints(numbers + n_kept, number, mask)
        n_kept += count_bits(mask)
    self.bench.cost += OFFER_COST * (count - n_kept)
    self.count = n_kept
    return n_chosen


cdef void limit_by(
    Candidates* self, float* upper, Py_ssize_t count, Py_ssize_t rank
) noexcept nogil:
    if count < rank or self.bench.errors:
        return
    cdef Widening widened = widening(self)
    cdef double reach = cover(upper, count, rank)
    if self.gauge.squared:
        reach = sqrt(reach)
    cdef float limit = score_at(self, reach * widened.factor + widened.offset)
    # From 1e28 on, a clamped coordinate may have made a row look near.
    if reach < 1e28 and limit < self.limit:
        self.limit = limit
        if rank < self.bench.k:
            self.guess = limit


cdef inline void tighten(Candidates* self, Py_ssize_t rank) noexcept nogil:
    limit_by(self, self.upper, self.count, rank)
    sift(self, -1)


cdef void confirm(Candidates* self, Py_ssize_t count) noexcept nogil:
    """Measure the most promising rows: the limit then needs no margin on their side."""
    if not self.count:
        return
    cdef float promising = cover(self.upper, self.count, min(count, self.count))
    admit(self, self.bench.chosen, NULL, sift(self, promising))
    keep_nearest(self)
    sift(self, -1)


cdef inline void measure_pending(Candidates* self) noexcept nogil:
    if self.count:
        admit(self, self.numbers, NULL, self.count)
        self.count = 0


cdef void review(Candidates* self, Py_ssize_t rank) noexcept nogil:
    cdef Py_ssize_t k = self.bench.k, capacity = self.bench.capacity
    if not k:
        measure_pending(self)
        return
    tighten(self, rank)
    cdef Py_ssize_t crowded = (capacity + k) // 2
    if self.count > crowded or self.bench.errors != NULL and self.count >= k:
        confirm(self, k)
        if self.count > crowded - (crowded - k) // 4:
            measure_pending(self)
            keep_nearest(self)
    self.review_at = min(self.count + max(self.count, rank) // 2 + 1, capacity)


cdef bint finish(Candidates* self, bint by_distance) noexcept nogil:
    """Leave the query's answer, sorted, at the start of `distances` and `found`.

    Returns False if a guess may have cost it a row.
    """
    cdef Bench* bench = self.bench
    cdef Py_ssize_t k = bench.k, batch = k
    if k and self.count > k + k // 8 + 2:
        tighten(self, k)
        while bench.ruler.cost > DEAR_DISTANCE and self.count > batch + batch // 4 + 2:
            confirm(self, batch)
            batch *= 3
    measure_pending(self)
    sort_found(self, by_distance)
    bench.n_wasted -= k or self.n_found
    if self.guess == INFINITY:
        return True
    if self.n_found >= k:
        self.cutoff = self.distances[k - 1]
    return self.n_found >= k and cutoff_score(self) <= self.guess
